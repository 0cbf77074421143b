# The backends that run only when named, and their libraries' faults, each with the library alone.

function(opdiff_listed backend program)
  add_test(NAME findings.${backend} COMMAND ${program})
  set_tests_properties(findings.${backend} PROPERTIES SKIP_RETURN_CODE 4)
  add_test(NAME findings.${backend}.listed COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${program}>
           -DKNOWN=${PROJECT_SOURCE_DIR}/backends/${backend}/known.json
           -DPAGE=${PROJECT_SOURCE_DIR}/docs/findings.md -P ${PROJECT_SOURCE_DIR}/tests/findings/listed.cmake)
endfunction()

function(opdiff_reproductions backend headers library)
  add_executable(${backend}_findings ${backend}/findings.cpp)
  opdiff_target(${backend}_findings)
  target_compile_options(${backend}_findings PRIVATE -O0)
  target_include_directories(${backend}_findings SYSTEM PRIVATE ${headers})
  target_link_libraries(${backend}_findings PRIVATE Catch2::Catch2WithMain ${library} ${ARGN})
  cmake_path(GET library PARENT_PATH folder)
  set_property(TARGET ${backend}_findings APPEND PROPERTY INSTALL_RPATH ${folder})
  opdiff_listed(${backend} ${backend}_findings)
endfunction()

# CI runs one part in `parts` of the default level.
function(opdiff_runtime_tests backend parts)
  add_test(NAME ${backend}.sample COMMAND runner --backends ${backend} --shard 1/${parts} --jobs 1)
  foreach(seed 1 2 3)
    add_test(NAME ${backend}.seed_${seed} COMMAND runner --backends ${backend} --seed ${seed} ${ARGN})
    set_tests_properties(${backend}.seed_${seed} PROPERTIES LABELS slow RUN_SERIAL ON TIMEOUT 3600)
  endforeach()
endfunction()

if(TARGET opdiff_ggml)
  find_library(GGML_CPU_LIBRARY ggml-cpu HINTS ${PROJECT_BINARY_DIR}/ggml/lib)
  opdiff_reproductions(ggml ${GGML_INCLUDE_DIR} ${GGML_CPU_LIBRARY} ${GGML_BASE_LIBRARY})
  opdiff_runtime_tests(ggml 1)
  add_test(NAME ggml.catch2 COMMAND opdiff_tests "[ggml][scaled_matmul]")
endif()

if(TARGET opdiff_python)
  opdiff_runtime_tests(torch 7)
  opdiff_runtime_tests(inductor 1499 --shard 1/251)
endif()

if(TARGET opdiff_onnxruntime)
  opdiff_reproductions(onnxruntime ${ONNXRUNTIME_INCLUDE_DIR} ${ONNXRUNTIME_LIBRARY} ONNX::onnx protobuf::libprotobuf)
  opdiff_runtime_tests(onnxruntime 7)

  opdiff_test_program(opdiff_runtime_tests opdiff_load ONNX::onnx protobuf::libprotobuf nlohmann_json::nlohmann_json)
  add_dependencies(opdiff_runtime_tests runner)
  target_compile_definitions(opdiff_runtime_tests PRIVATE RUNNER="$<TARGET_FILE:runner>" DATA="${OPDIFF_TEST_DATA}")
  add_test(NAME onnxruntime.models COMMAND opdiff_runtime_tests "~[public]")
  add_test(NAME onnxruntime.public_models COMMAND opdiff_runtime_tests "[public]")
  set_tests_properties(onnxruntime.public_models PROPERTIES LABELS slow SKIP_RETURN_CODE 4)
endif()
