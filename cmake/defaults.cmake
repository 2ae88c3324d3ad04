# What is built unless an option says otherwise: everything in our own build, and the sampler alone
# under add_subdirectory or pip.
include(CMakeDependentOption)

set(stands_alone OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(stands_alone ON)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
