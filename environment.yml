name: opdiff
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14
  - cmake>=3.25
  - ninja
  - ccache
  - clang-tools=22
  - clang-22
  - catch2=3.16
  - libboost-devel
  - fmt
  - nlohmann_json
  - cereal
  - eigen
  - sleef
  - mpfr
  - onednn=3.13.4
  - ocl-icd
  - ocl-icd-system
  - opencl-headers
  - clhpp
  - pocl-cpu=7.1
  - clblast
