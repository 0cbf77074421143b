# ONNX models: small ones written here, ONNX's node tests, and a real one. ./run fetches the last two.

find_package(ONNX CONFIG REQUIRED)
set(OPDIFF_TEST_DATA ${PROJECT_BINARY_DIR}/data CACHE PATH "Where ./run puts outside test data")

opdiff_test_program(opdiff_onnx_tests opdiff_load ONNX::onnx protobuf::libprotobuf
                    nlohmann_json::nlohmann_json)
add_dependencies(opdiff_onnx_tests runner)
# These take longer to optimise than to run.
target_compile_definitions(opdiff_onnx_tests PRIVATE
  RUNNER="$<TARGET_FILE:runner>" DATA="${OPDIFF_TEST_DATA}" SOURCE="${PROJECT_SOURCE_DIR}")

add_test(NAME onnx COMMAND opdiff_onnx_tests "[models]")
foreach(part node_tests node_backends node_opencl minilm)
  add_test(NAME onnx_${part} COMMAND opdiff_onnx_tests "[${part}]")
  set_tests_properties(onnx_${part} PROPERTIES SKIP_RETURN_CODE 4 TIMEOUT 3600)
endforeach()
set_tests_properties(onnx_node_opencl onnx_minilm PROPERTIES LABELS slow)
