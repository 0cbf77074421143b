if(NOT cpu IN_LIST OPDIFF_BACKENDS)
  return()
endif()

opdiff_test_program(zoo_tests)
target_compile_options(zoo_tests PRIVATE -O2)  # its kernels do much of the work
add_test(NAME zoo COMMAND zoo_tests "[quick]")
add_test(NAME zoo_seeds COMMAND zoo_tests "[seeds]")
add_test(NAME zoo_huge COMMAND zoo_tests "[huge]")
set_tests_properties(zoo_seeds zoo_huge PROPERTIES LABELS slow)
set_tests_properties(zoo_huge PROPERTIES SKIP_RETURN_CODE 4 RUN_SERIAL ON)
