cmake_minimum_required(VERSION 3.25)
project(opdiff VERSION 0.1.0 LANGUAGES CXX)

option(OPDIFF_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(OPDIFF_RUNNER "Build the runner" ${PROJECT_IS_TOP_LEVEL})
option(OPDIFF_INSTALL "Install opdiff and its CMake package" ${PROJECT_IS_TOP_LEVEL})
option(OPDIFF_PYTHON "Build the Python package" OFF)
option(OPDIFF_WERROR "Treat warnings as errors" OFF)
option(OPDIFF_SANITIZE "Build with ASan and UBSan" OFF)
option(OPDIFF_UNITY "Compile several files as one" ON)
set(backends cpu)
if(PROJECT_IS_TOP_LEVEL)
  list(APPEND backends onednn opencl cuda)
endif()
set(OPDIFF_BACKENDS "${backends}" CACHE STRING "The backends to build, where their libraries are found")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# pip builds in an environment of its own, and the libraries are in the user's.
if(SKBUILD)
  cmake_path(CONVERT "$ENV{CMAKE_PREFIX_PATH}:$ENV{CONDA_PREFIX}" TO_CMAKE_PATH_LIST prefixes)
  list(APPEND CMAKE_PREFIX_PATH ${prefixes})
  foreach(package fmt nlohmann_json hwy sleef Boost cereal ONNX)
    find_package(${package} CONFIG QUIET)
    if(NOT ${package}_FOUND)
      list(APPEND missing ${package})
    endif()
  endforeach()
  if(missing)
    list(JOIN missing ", " missing)
    message(FATAL_ERROR "opdiff needs the libraries of environment.yml, and did not find: ${missing}. "
                        "Activate a conda environment that has them, or set CMAKE_PREFIX_PATH.")
  endif()
endif()

include(cmake/Targets.cmake)
if(OPDIFF_TESTS)
  enable_testing()
endif()

find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

add_subdirectory(core)
add_subdirectory(backends)
add_subdirectory(catch2)

if(OPDIFF_RUNNER OR OPDIFF_TESTS)
  add_subdirectory(runner)
  include(cmake/Bundle.cmake)
endif()

if(OPDIFF_PYTHON)
  add_subdirectory(python bindings)
endif()

if(OPDIFF_INSTALL)
  include(cmake/Install.cmake)
endif()

if(OPDIFF_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench)
  # What `./run` builds.
  add_custom_target(products)
  get_property(modules GLOBAL PROPERTY OPDIFF_MODULES)
  add_dependencies(products runner opdiff_tests ${modules})
endif()

opdiff_group_sources()
