# opdiff as other projects use it: through the public headers and the shared library alone.
if(NOT TARGET opdiff_cpu)
  return()
endif()

foreach(name plugin odd)
  add_library(embed_${name} MODULE mine/${name}.cpp)
  opdiff_target(embed_${name})
  target_link_libraries(embed_${name} PRIVATE opdiff::core)
endforeach()

find_package(Threads REQUIRED)
add_executable(opdiff_embed_tests extending.cpp kernels.cpp)
opdiff_target(opdiff_embed_tests)
target_compile_options(opdiff_embed_tests PRIVATE -O0)
target_link_libraries(opdiff_embed_tests PRIVATE opdiff::catch2 nlohmann_json::nlohmann_json Threads::Threads)
add_dependencies(opdiff_embed_tests runner opdiff_tests faulty embed_plugin embed_odd)
target_compile_definitions(opdiff_embed_tests PRIVATE
  RUNNER="$<TARGET_FILE:runner>" TESTS="$<TARGET_FILE:opdiff_tests>" CORE="$<TARGET_FILE:opdiff_core>"
  MINE="$<TARGET_FILE:embed_plugin>" ODD="$<TARGET_FILE:embed_odd>" FAULTY="$<TARGET_FILE:faulty>"
  CTEST="${CMAKE_CTEST_COMMAND}" CATCH2_BUILD="${PROJECT_BINARY_DIR}/catch2")
if(TARGET opdiff_opencl)
  target_link_libraries(opdiff_embed_tests PRIVATE OpenCL::OpenCL)
  target_include_directories(opdiff_embed_tests SYSTEM PRIVATE ${OPENCL_HPP_DIR})
  target_compile_definitions(opdiff_embed_tests PRIVATE WITH_OPENCL CL_TARGET_OPENCL_VERSION=120
                             CL_HPP_TARGET_OPENCL_VERSION=120 CL_HPP_MINIMUM_OPENCL_VERSION=120)
endif()
if(TARGET opdiff_cuda)
  target_link_libraries(opdiff_embed_tests PRIVATE CUDA::cudart_static)
  target_compile_definitions(opdiff_embed_tests PRIVATE WITH_CUDA)
endif()

add_test(NAME embed COMMAND opdiff_embed_tests "~[mine]")
# Without its guard, the one line would also run the hidden tests of relu.
add_test(NAME embed.one_line COMMAND opdiff_embed_tests "[mine][axpy],[mine][relu]" --rng-seed 1)
add_test(NAME embed.sample COMMAND opdiff_tests "[log] ~[device]")
add_test(NAME embed.quotes COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/quotes.cmake)

set(generator -G ${CMAKE_GENERATOR} -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM})
if(OPDIFF_INSTALL AND PROJECT_IS_TOP_LEVEL AND NOT OPDIFF_SANITIZE)
  find_package(GTest CONFIG REQUIRED)
  # The system's compiler is the one that a new user gets, and seldom the one that built opdiff.
  find_program(OPDIFF_USER_COMPILER NAMES g++ ${CMAKE_CXX_COMPILER} PATHS /usr/bin NO_CMAKE_PATH NO_SYSTEM_ENVIRONMENT_PATH)
  add_test(NAME embed.package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
           ${CMAKE_COMMAND} ${GTest_DIR} ${generator} -DCMAKE_CXX_COMPILER=${OPDIFF_USER_COMPILER})
endif()

function(opdiff_subproject_test name way step compiler)
  add_test(NAME embed.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/subproject.sh ${way} ${step} ${compiler} ${PROJECT_SOURCE_DIR}
           ${CMAKE_COMMAND} ${generator} "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}" -DOPDIFF_WERROR=${OPDIFF_WERROR}
           ${ARGN})
  set_tests_properties(embed.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 3600)
endfunction()
find_program(OPDIFF_CLANG NAMES clang++-22 clang++)
opdiff_subproject_test(add_subdirectory add configure ${CMAKE_CXX_COMPILER})
opdiff_subproject_test(fetch_content fetch configure ${CMAKE_CXX_COMPILER})
# Each of these compiles the whole core again.
opdiff_subproject_test(fetch_content_gcc12 fetch build g++-12)
opdiff_subproject_test(add_subdirectory_clang add build ${OPDIFF_CLANG} -DOPDIFF_UNITY=OFF)
set_tests_properties(embed.fetch_content_gcc12 embed.add_subdirectory_clang PROPERTIES LABELS slow)
