find_package(hwy 1.2 REQUIRED)
find_package(sleef REQUIRED)

# The core with its internals, for opdiff's own targets. Its files are initialised in no set order, so a
# static object in one must not read one in another, such as `Fill::normal`.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
file(GLOB cases CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cases/*.cpp)
add_library(opdiff_core STATIC ${sources} ${cases})
opdiff_target(opdiff_core)
target_include_directories(opdiff_core PUBLIC include)
target_link_libraries(opdiff_core PRIVATE hwy::hwy sleef::sleef nlohmann_json::nlohmann_json
                      ${CMAKE_DL_LIBS})

# Each of these is compiled alone. Highway includes a file with vector code once for each instruction
# set. And a module that takes a helper from the archive must get nothing with it, such as a registry.
set(vector_code judge/scan.cpp noise/draws.cpp oracle/choices.cpp oracle/elementwise.cpp oracle/gemm.cpp oracle/tallies.cpp
    sweep/measure.cpp)
file(GLOB helpers CONFIGURE_DEPENDS backend/*.cpp graph/*.cpp ops/window.cpp tensor/*.cpp)
set_source_files_properties(${vector_code} ${helpers} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The same code for users, as libopdiff_core.so, which exports only the names of the public headers.
set(exports LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
add_library(opdiff_public SHARED $<TARGET_OBJECTS:opdiff_core>)
add_library(opdiff::core ALIAS opdiff_public)
opdiff_target(opdiff_public)
set_target_properties(opdiff_public PROPERTIES OUTPUT_NAME opdiff_core EXPORT_NAME core DEBUG_POSTFIX "")
target_include_directories(opdiff_public INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(opdiff_public PRIVATE opdiff_core)
target_link_options(opdiff_public PRIVATE ${exports})
if(OPDIFF_CXX_RUNTIME)
  target_link_libraries(opdiff_core INTERFACE ${OPDIFF_CXX_RUNTIME})
  target_link_libraries(opdiff_public INTERFACE $<BUILD_INTERFACE:${OPDIFF_CXX_RUNTIME}>)
endif()

# A process must have one registry of ops. So a program of ours holds the whole core, and goes by
# the library's name: the loader then binds each plug-in to it, and loads no second copy. A module
# of ours takes the public names from the library, and only stateless helpers from the archive.
set(is_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
set(is_module $<STREQUAL:$<TARGET_PROPERTY:TYPE>,MODULE_LIBRARY>)
target_link_options(opdiff_core INTERFACE
  $<${is_program}:LINKER:--whole-archive,$<TARGET_FILE:opdiff_core>,--no-whole-archive>
  $<${is_program}:LINKER:-soname,libopdiff_core.so,--export-dynamic>
  $<${is_module}:LINKER:--exclude-libs,ALL>
  $<$<OR:${is_program},${is_module}>:${exports}>)
set_property(TARGET opdiff_core PROPERTY INTERFACE_LINK_LIBRARIES_DIRECT $<${is_module}:opdiff_public>)
