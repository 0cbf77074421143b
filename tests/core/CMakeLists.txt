find_library(MPFR_LIBRARY mpfr REQUIRED)
find_path(MPFR_INCLUDE_DIR mpfr.h REQUIRED)
find_package(Threads REQUIRED)
find_package(hwy REQUIRED)

opdiff_test_program(opdiff_core_tests ${MPFR_LIBRARY} Threads::Threads hwy::hwy)
target_include_directories(opdiff_core_tests SYSTEM PRIVATE ${MPFR_INCLUDE_DIR})
# These take longer to optimise than to run.
set_source_files_properties(covering.cpp definitions.cpp graphs.cpp judging.cpp oracle.cpp tensors.cpp
                            vectors.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)

add_test(NAME core COMMAND opdiff_core_tests)
