# Oracles, clients and linters. scripts/setup test installs them in .env/test; the product needs none.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pytorch-cpu=2.13
  - torchvision=0.28
  - transformers=5.17
  - huggingface_hub=1.32
  - clang-tools=22.1.0
  - clang-22=22.1.0
  - compiler-rt=22.1.0
  - cuda-nvcc-impl=13.0
  - curl=8
  - strace=7.2
