# JUnit, the page, diff and merge, as users call them. Two of the tests need xmllint and Chromium.
if(NOT cpu IN_LIST OPDIFF_BACKENDS)
  return()
endif()

add_library(blemish MODULE plugin/blemish.cpp)
opdiff_target(blemish)
target_link_libraries(blemish PRIVATE opdiff_core)

opdiff_test_program(opdiff_report_tests nlohmann_json::nlohmann_json)
add_dependencies(opdiff_report_tests runner blemish)
target_compile_definitions(opdiff_report_tests PRIVATE
  RUNNER="$<TARGET_FILE:runner>" BLEMISH="$<TARGET_FILE:blemish>" HERE="${CMAKE_CURRENT_SOURCE_DIR}")
add_test(NAME reports COMMAND opdiff_report_tests "~[junit]~[page]")
add_test(NAME reports_junit COMMAND opdiff_report_tests "[junit]")
add_test(NAME reports_page COMMAND opdiff_report_tests "[page]")
set_tests_properties(reports_junit reports_page PROPERTIES SKIP_RETURN_CODE 4)
