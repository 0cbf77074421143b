# Random graphs, shrinking and saved failures. See docs/searching.md.
if(NOT cpu IN_LIST OPDIFF_BACKENDS)
  return()
endif()

add_library(flawed MODULE plugin/flawed.cpp)
opdiff_target(flawed)
target_link_libraries(flawed PRIVATE opdiff_core)

opdiff_test_program(fuzz_tests nlohmann_json::nlohmann_json)
add_dependencies(fuzz_tests runner flawed)
target_compile_definitions(fuzz_tests PRIVATE RUNNER="$<TARGET_FILE:runner>"
  FLAWED="$<TARGET_FILE:flawed>" SAVED="${CMAKE_CURRENT_SOURCE_DIR}/saved")
add_test(NAME fuzz COMMAND fuzz_tests "~[long]")
add_test(NAME fuzz_long COMMAND fuzz_tests "[long]")
set_tests_properties(fuzz_long PROPERTIES LABELS slow RUN_SERIAL ON TIMEOUT 7200)

# saved/ is a folder of format 1, as the runner wrote it. Its test is built as a user would.
add_executable(saved_test saved/test.cpp)
opdiff_target(saved_test)
target_link_libraries(saved_test PRIVATE opdiff::catch2 Catch2::Catch2WithMain)
add_dependencies(saved_test flawed)
foreach(name fails passes)
  add_test(NAME saved_test_${name} COMMAND saved_test WORKING_DIRECTORY $<TARGET_FILE_DIR:flawed>)
endforeach()
set_tests_properties(saved_test_fails PROPERTIES PASS_REGULAR_EXPRESSION "beyond their bound")
set_tests_properties(saved_test_passes PROPERTIES ENVIRONMENT FLAWED_FIXED=1)
