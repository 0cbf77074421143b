# Tensor files, and `runner judge` as users call it. peers/ needs PyTorch or ONNX Runtime, and
# fuzz/ needs libFuzzer, so those are run by hand: docs/findings.md and developing.md say how.

opdiff_test_program(opdiff_judge_tests opdiff_load nlohmann_json::nlohmann_json ${LIBZIP_LIBRARY})
target_include_directories(opdiff_judge_tests SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
add_dependencies(opdiff_judge_tests runner)
target_compile_definitions(opdiff_judge_tests PRIVATE RUNNER="$<TARGET_FILE:runner>")
add_test(NAME judge COMMAND opdiff_judge_tests)
