find_package(hwy 1.2 REQUIRED)
find_package(sleef REQUIRED)
find_package(Threads REQUIRED)

# The library, with the catalogue. Its files are initialised in no set order, so a static object in
# one must not read one in another, such as `Fill::normal`.
file(GLOB sources CONFIGURE_DEPENDS api/*.cpp io/*.cpp ops/*.cpp report/*.cpp shrink/*.cpp
     ${PROJECT_SOURCE_DIR}/cases/*.cpp)
add_library(opdiff_core_cold OBJECT ${sources})
opdiff_target(opdiff_core_cold)
opdiff_optimise_less(opdiff_core_cold)
set_target_properties(opdiff_core_cold PROPERTIES CXX_VISIBILITY_PRESET default)
target_include_directories(opdiff_core_cold PRIVATE include)
target_link_libraries(opdiff_core_cold PRIVATE nlohmann_json::nlohmann_json sleef::sleef)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp oracle/noise/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(api|io|load|ops|report|shrink)/[^/]*$")
add_library(opdiff_core SHARED ${sources} $<TARGET_OBJECTS:opdiff_core_cold>)
add_library(opdiff::core ALIAS opdiff_core)
opdiff_target(opdiff_core)
# Our own clients use its internal headers too, so it exports every name in the namespace opdiff.
set_target_properties(opdiff_core PROPERTIES CXX_VISIBILITY_PRESET default EXPORT_NAME core DEBUG_POSTFIX "")
target_link_options(opdiff_core PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                    LINKER:-Bsymbolic-functions)
target_include_directories(opdiff_core PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(opdiff_core PRIVATE hwy::hwy sleef::sleef nlohmann_json::nlohmann_json
                      Threads::Threads ${CMAKE_DL_LIBS})
if(OPDIFF_CXX_RUNTIME)
  target_link_libraries(opdiff_core INTERFACE $<BUILD_INTERFACE:${OPDIFF_CXX_RUNTIME}>)
endif()
set_source_files_properties(platform/linux.cpp PROPERTIES COMPILE_DEFINITIONS OPDIFF_VERSION="${PROJECT_VERSION}")

# Highway includes each of these once for each instruction set, so they are compiled alone. So is
# the registry, which declares what its neighbours define.
set_source_files_properties(ops/registry.cpp
  judge/scan.cpp oracle/choices.cpp oracle/elementwise.cpp oracle/gemm.cpp
  oracle/noise/draws.cpp oracle/orders.cpp oracle/tallies.cpp
  sweep/measure.cpp tensor/normal.cpp tensor/single.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The rest needs more packages, which a project that only embeds the checks is spared.
if(NOT OPDIFF_RUNNER AND NOT OPDIFF_TESTS)
  return()
endif()

# Report files. The page's parts become strings.
find_package(Boost 1.74 CONFIG REQUIRED)
foreach(file page.html page.css elements.js pictures.js details.js page.js)
  opdiff_embed(${file} ${CMAKE_CURRENT_SOURCE_DIR}/report/files/page/${file})
endforeach()
configure_file(report/files/page.hpp.in page.hpp @ONLY)
file(GLOB sources CONFIGURE_DEPENDS report/files/*.cpp)
target_sources(opdiff_core_cold PRIVATE ${sources})
target_include_directories(opdiff_core_cold PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(opdiff_core_cold PRIVATE Boost::headers)

# Models and archives are a target of their own, so that a program under test never gets our protobuf.
find_package(ONNX 1.22 CONFIG REQUIRED)
# libzip's own CMake package also demands its command-line tools, which distributions split off.
find_path(LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(LIBZIP_LIBRARY zip REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS io/onnx/*.cpp load/*.cpp)
add_library(opdiff_load STATIC ${sources})
opdiff_target(opdiff_load)
opdiff_optimise_less(opdiff_load)
target_include_directories(opdiff_load SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
# ONNX::onnx holds the messages too. With ONNX::onnx_proto beside it, protobuf aborts as it loads.
target_link_libraries(opdiff_load PUBLIC opdiff_core PRIVATE ONNX::onnx protobuf::libprotobuf ${LIBZIP_LIBRARY})
