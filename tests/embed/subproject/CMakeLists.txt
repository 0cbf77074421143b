# A project that builds opdiff as a part of itself, from OPDIFF_URL or else from the folder opdiff.
cmake_minimum_required(VERSION 3.25)
project(subproject LANGUAGES CXX)
enable_testing()

set(settings CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD CMAKE_EXE_LINKER_FLAGS BUILD_SHARED_LIBS)
foreach(name IN LISTS settings)
  set(${name}_before "${${name}}")
endforeach()

find_package(Catch2 3 REQUIRED)  # only for opdiff::catch2
if(OPDIFF_URL)
  include(FetchContent)
  FetchContent_Declare(opdiff GIT_REPOSITORY ${OPDIFF_URL} GIT_TAG main)
  FetchContent_MakeAvailable(opdiff)
else()
  add_subdirectory(opdiff)
endif()

foreach(name IN LISTS settings)
  if(NOT "${${name}}" STREQUAL "${${name}_before}")
    message(FATAL_ERROR "opdiff changed ${name}")
  endif()
endforeach()
foreach(target runner opdiff_tests opdiff_onednn opdiff_opencl opdiff_cuda)
  if(TARGET ${target})
    message(FATAL_ERROR "opdiff added ${target}, which was not asked for")
  endif()
endforeach()

add_executable(subproject one_line.cpp)
target_link_libraries(subproject PRIVATE opdiff::catch2)
add_test(NAME subproject COMMAND subproject "[mine][relu],[mine][mul],[built_in]")
