# What builds and tests the Python package. PyTorch brings another OpenMP, so it lives apart from
# the libraries of ../environment.yml.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - numpy
  - ml_dtypes
  - pytorch-cpu=2.10
  - pytest
  - nanobind=2
  - scikit-build-core
  - auditwheel
  - patchelf>=0.18
  - wheel
  - pip
  - pip:
      - expecttest
      - triton==3.6.*
