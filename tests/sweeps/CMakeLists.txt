add_library(planted MODULE plugin/planted.cpp)
opdiff_target(planted)
target_link_libraries(planted PRIVATE opdiff_core)

opdiff_test_program(opdiff_sweep_tests nlohmann_json::nlohmann_json)
add_dependencies(opdiff_sweep_tests runner planted)
target_compile_definitions(opdiff_sweep_tests PRIVATE
  RUNNER="$<TARGET_FILE:runner>" PLANTED="$<TARGET_FILE:planted>")
add_test(NAME sweeps COMMAND opdiff_sweep_tests)

add_test(NAME sweep_16_bits COMMAND runner sweep unary --dtype f16,bf16)
add_test(NAME sweep_f32 COMMAND runner sweep exp --backends cpu,onednn)
add_test(NAME sweep_everywhere COMMAND runner sweep exp log tanh)
add_test(NAME sweep_pairs COMMAND runner sweep add --dtype f16)
add_test(NAME sweep_samples COMMAND runner sweep exp log tanh --dtype f64)
set_tests_properties(sweeps sweep_16_bits sweep_f32 sweep_everywhere sweep_pairs sweep_samples
                     PROPERTIES RUN_SERIAL ON)
set_tests_properties(sweep_f32 sweep_everywhere sweep_pairs sweep_samples PROPERTIES LABELS slow)
