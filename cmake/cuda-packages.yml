# What ./run adds to environment.yml on a machine with an NVIDIA driver and no CUDA Toolkit.
  - cuda-version=12
  - cuda-nvcc-tools
  - cuda-crt
  - cuda-cudart-dev
  - cuda-cudart-static
  - cuda-driver-dev
  - cuda-nvrtc-dev
  - libcublas-dev
  - cudnn=9
