# The target `bundle`: a folder that runs on a machine with a GPU, the CUDA libraries and no conda.
# oneDNN alone would not fit in its 40 MiB.

get_property(modules GLOBAL PROPERTY OPDIFF_MODULES)
get_property(data_files GLOBAL PROPERTY OPDIFF_DATA_FILES)
list(REMOVE_ITEM modules opdiff_onednn opdiff_onnxruntime opdiff_ggml opdiff_python)
list(TRANSFORM modules REPLACE ".+" "$<TARGET_FILE:\\0>")

# What check-gpu runs, where the tests are built.
set(programs runner opdiff_gpu_tests opdiff_gpu_findings)
set(plugins opdiff_stray)
foreach(list programs plugins)
  list(TRANSFORM ${list} REPLACE ".+" "$<$<TARGET_EXISTS:\\0>:$<TARGET_FILE:\\0>>")
endforeach()

add_custom_target(bundle
  COMMAND ${CMAKE_COMMAND} -DBUNDLE=${PROJECT_BINARY_DIR}/bundle "-DPROGRAMS=${programs}" "-DPLUGINS=${plugins}"
          "-DMODULES=${modules}" "-DDATA_FILES=${data_files}" -DCMAKE_STRIP=${CMAKE_STRIP} -DCMAKE_OBJDUMP=${CMAKE_OBJDUMP}
          -P ${PROJECT_SOURCE_DIR}/cmake/MakeBundle.cmake
  DEPENDS runner
  VERBATIM)
