# What all of opdiff's own targets share. Nothing here changes a global flag.

# A C++ runtime that comes with the packages, as conda's does. They need it, whatever the compiler.
find_library(OPDIFF_CXX_RUNTIME libstdc++.so.6 PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES lib NO_DEFAULT_PATH)
set(opdiff_rpath "$ORIGIN/../lib" "$ORIGIN/..")
if(OPDIFF_CXX_RUNTIME)
  cmake_path(GET OPDIFF_CXX_RUNTIME PARENT_PATH opdiff_runtime_folder)
  list(APPEND opdiff_rpath ${opdiff_runtime_folder})
endif()

function(opdiff_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # A bound counts roundings, so the compiler must not fuse any.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         -ffp-contract=off -fno-math-errno -fno-semantic-interposition)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_SCAN_FOR_MODULES OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    UNITY_BUILD ${OPDIFF_UNITY}
    UNITY_BUILD_MODE GROUP
    POSITION_INDEPENDENT_CODE ON
    COMPILE_WARNING_AS_ERROR ${OPDIFF_WERROR}
    # With a generator expression, no folder is added for the configuration.
    RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/bin>
    LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/lib>
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "${opdiff_rpath}"
    INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/core)
  target_link_libraries(${target} PRIVATE fmt::fmt)
  set_property(GLOBAL APPEND PROPERTY OPDIFF_TARGETS ${target})
  if(OPDIFF_SANITIZE)
    set(flags -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
    target_compile_options(${target} PRIVATE ${flags} -D_GLIBCXX_ASSERTIONS)
    target_link_options(${target} PRIVATE ${flags})
  endif()
endfunction()

# For code whose speed does not matter. It takes a third less time to compile.
function(opdiff_optimise_less target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Og>)
endfunction()

# Has the files of a folder compiled as one, which halves the time to build and to lint. So
# the files of a folder must not give two things one name, even in an unnamed namespace.
function(opdiff_group_sources)
  get_property(targets GLOBAL PROPERTY OPDIFF_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    get_target_property(home ${target} SOURCE_DIR)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${home})
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME folder)
      set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${folder})
    endforeach()
  endforeach()
endfunction()

# The module lib/opdiff/NAME.so, from the sources in backends/NAME.
function(opdiff_backend name)
  set(folder ${PROJECT_SOURCE_DIR}/backends/${name})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(opdiff_${name} MODULE ${sources})
  opdiff_target(opdiff_${name})
  target_link_libraries(opdiff_${name} PRIVATE opdiff_core ${ARGN})
  set_target_properties(opdiff_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/lib/opdiff>)
  set_property(GLOBAL APPEND PROPERTY OPDIFF_MODULES opdiff_${name})
endfunction()

# Sets `result` to the text of `file` as a C++ raw string, and reconfigures when the file changes.
function(opdiff_embed result file)
  file(READ ${file} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  set(${result} "R\"embedded(${text})embedded\"" PARENT_SCOPE)
endfunction()
