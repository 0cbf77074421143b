channels:
  - conda-forge
dependencies:
  - onnxruntime-cpp=1.24.2=*_cpu
