# What building and running tokendraw needs. scripts/setup installs it in .env/build.
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14.4
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - libhwy=1.4
  - fmt=12.1
  - spdlog=1.17
  - nlohmann_json=3.12
  - yaml-cpp=0.8
  - cli11=2.7
  - libedit=3.1
  - libcurl=8.23
  - icu=78
  - openssl=3.6
  - libpng=1.6
  - libjpeg-turbo=3.2
  - libexif=0.6
  - libboost-headers=1.91
  - prometheus-cpp=1.3
  - libgrpc=1.83
  - libprotobuf=7.35
  - zlib=1.3
  - nanobind=2.12
  - gtest=1.17
  # pip brings xgrammar's source package.
  - python=3.12
  - pip
