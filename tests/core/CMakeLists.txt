find_library(MPFR_LIBRARY mpfr REQUIRED)
find_path(MPFR_INCLUDE_DIR mpfr.h REQUIRED)
find_package(Threads REQUIRED)
find_package(hwy REQUIRED)

opdiff_test_program(opdiff_core_tests ${MPFR_LIBRARY} Threads::Threads hwy::hwy)
target_include_directories(opdiff_core_tests SYSTEM PRIVATE ${MPFR_INCLUDE_DIR})
set_source_files_properties(sums.cpp PROPERTIES COMPILE_OPTIONS -O2)

add_test(NAME core COMMAND opdiff_core_tests)
add_test(NAME layers COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)
