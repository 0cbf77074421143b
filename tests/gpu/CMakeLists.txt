# Faults of NVIDIA's libraries, reproduced with those libraries alone. Without a GPU they skip.

if(NOT TARGET opdiff_cuda OR NOT CUDNN_INCLUDE_DIR)
  return()
endif()
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(CUDNN_LIBRARY)
  add_executable(opdiff_gpu_findings findings.cpp)
  opdiff_target(opdiff_gpu_findings)
  target_include_directories(opdiff_gpu_findings SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  target_link_libraries(opdiff_gpu_findings PRIVATE Catch2::Catch2WithMain CUDA::cudart_static CUDA::nvrtc ${CUDNN_LIBRARY})
  add_test(NAME gpu_findings COMMAND opdiff_gpu_findings)
  set_tests_properties(gpu_findings PROPERTIES SKIP_RETURN_CODE 4)
endif()
