# What the sampler links on Arm. scripts/setup aarch64 installs their linux-aarch64 builds.
channels:
  - conda-forge
dependencies:
  - libhwy=1.3
