# The compiler and the emulator for the sampler's tests on Arm. scripts/setup aarch64 installs them.
channels:
  - conda-forge
dependencies:
  - gxx_impl_linux-aarch64=14.3
  - qemu-execve-aarch64=10.2
