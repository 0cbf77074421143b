# What the backends plan, and graph files. None of it needs a GPU.

opdiff_test_program(opdiff_backend_tests opdiff_cuda_host nlohmann_json::nlohmann_json)
target_compile_definitions(opdiff_backend_tests PRIVATE
  RUNNER="$<TARGET_FILE:runner>" SOURCE="${PROJECT_SOURCE_DIR}" BUILD="${PROJECT_BINARY_DIR}")
add_test(NAME backends COMMAND opdiff_backend_tests "~[nvrtc]")

if(TARGET opdiff_cuda)
  target_sources(opdiff_backend_tests PRIVATE nvrtc/kernels.cpp ${PROJECT_SOURCE_DIR}/backends/cuda/nvrtc.cpp)
  target_link_libraries(opdiff_backend_tests PRIVATE CUDA::nvrtc)
  foreach(architecture 80 90)
    add_test(NAME nvrtc_sm_${architecture} COMMAND opdiff_backend_tests "[sm_${architecture}]")
  endforeach()
  set_tests_properties(nvrtc_sm_90 PROPERTIES LABELS slow)
endif()

if(TARGET opdiff_opencl)
  add_test(NAME oclgrind COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/oclgrind.sh $<TARGET_FILE:runner>)
  set_tests_properties(oclgrind PROPERTIES SKIP_RETURN_CODE 77)
  add_test(NAME opencl_fused_sample COMMAND runner --backends opencl --set opencl.fusion=on --filter softmax*/f32/* --filter gelu/bf16/*)
  add_test(NAME opencl_fused COMMAND runner --backends opencl --set opencl.fusion=on)
  set_tests_properties(opencl_fused PROPERTIES LABELS slow)
endif()
