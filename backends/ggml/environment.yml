# conda-forge ships ggml inside llama.cpp.
channels:
  - conda-forge
dependencies:
  - llama.cpp=9222=cpu_*
