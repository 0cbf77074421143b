# What check-gpu needs, and the build's own dealings with cuDNN. Without a GPU, the rest skips.

foreach(case "works|1|#define has_cudnn 1" "broken|0|#include <missing.h>")
  string(REPLACE "|" ";" case "${case}")
  list(POP_FRONT case name wanted header)
  add_test(NAME system_cudnn_${name} COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/system_cudnn ${CMAKE_CURRENT_BINARY_DIR}/${name}
    --build-generator ${CMAKE_GENERATOR} --build-makeprogram ${CMAKE_MAKE_PROGRAM}
    --build-options -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DWANTED=${wanted} -DHEADER=${header}
    --test-command user)
endforeach()

add_library(opdiff_stray MODULE stray.cpp)
opdiff_target(opdiff_stray)
target_link_libraries(opdiff_stray PRIVATE opdiff_core)
set_target_properties(opdiff_stray PROPERTIES PREFIX "" OUTPUT_NAME stray)

add_test(NAME check_gpu COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_gpu.sh ${PROJECT_SOURCE_DIR}/cmake/check-gpu)
add_test(NAME stray COMMAND runner --plugin $<TARGET_FILE:opdiff_stray> --backends stray --set stray.on=cpu
         --jobs 1 --filter abs/f32/8x257/normal/dense --filter exp/f32/8x257/normal/dense)
set_tests_properties(stray PROPERTIES PASS_REGULAR_EXPRESSION "call: abs f32.8x257.*: 1 pass, 1 CRASH")

if(NOT TARGET opdiff_cuda)
  return()
endif()
add_executable(opdiff_gpu_tests kernel.cpp)
opdiff_target(opdiff_gpu_tests)
target_link_libraries(opdiff_gpu_tests PRIVATE opdiff::catch2 CUDA::cudart_static CUDA::nvrtc)
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(TARGET opdiff_cudnn AND CUDNN_LIBRARY)
  # Faults of NVIDIA's libraries, reproduced with those libraries alone.
  add_executable(opdiff_gpu_findings findings.cpp)
  opdiff_target(opdiff_gpu_findings)
  target_link_libraries(opdiff_gpu_findings PRIVATE Catch2::Catch2WithMain CUDA::cudart_static CUDA::nvrtc opdiff_cudnn ${CUDNN_LIBRARY})
  add_test(NAME gpu_findings COMMAND opdiff_gpu_findings)
  set_tests_properties(gpu_findings PROPERTIES SKIP_RETURN_CODE 4)
endif()
add_test(NAME gpu_kernel COMMAND opdiff_gpu_tests)
set_tests_properties(gpu_kernel PROPERTIES SKIP_RETURN_CODE 4)
