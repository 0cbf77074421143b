# The runner as users call it.

add_library(faulty MODULE plugin/faulty.cpp)
opdiff_target(faulty)
target_link_libraries(faulty PRIVATE opdiff_core)

opdiff_test_program(opdiff_runner_tests nlohmann_json::nlohmann_json)
add_dependencies(opdiff_runner_tests runner faulty)
target_compile_definitions(opdiff_runner_tests PRIVATE
  RUNNER="$<TARGET_FILE:runner>" FAULTY="$<TARGET_FILE:faulty>" SOURCE="${PROJECT_SOURCE_DIR}")
add_test(NAME runner COMMAND opdiff_runner_tests "~[catalogue]")
add_test(NAME catalogue COMMAND opdiff_runner_tests "[catalogue]")
set_tests_properties(catalogue PROPERTIES RUN_SERIAL ON TIMEOUT 1500 SKIP_RETURN_CODE 4)

foreach(seed RANGE 2 20)
  add_test(NAME seed_${seed} COMMAND runner --seed ${seed})
  set_tests_properties(seed_${seed} PROPERTIES LABELS slow RUN_SERIAL ON)
endforeach()
foreach(seed RANGE 1 3)
  add_test(NAME full_${seed} COMMAND runner --level full --seed ${seed})
  set_tests_properties(full_${seed} PROPERTIES LABELS slow RUN_SERIAL ON TIMEOUT 3600)
endforeach()

add_test(NAME bundle COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bundle.sh ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR})
set_tests_properties(bundle PROPERTIES RUN_SERIAL ON)
