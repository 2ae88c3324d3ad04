if(NOT TARGET hwy::hwy)
  find_package(hwy 1.0.3 CONFIG QUIET)
endif()
if(NOT TARGET hwy::hwy)
  include(FetchContent)
  foreach(part CONTRIB EXAMPLES TESTS)
    set(HWY_ENABLE_${part} OFF CACHE BOOL "")
  endforeach()
  FetchContent_Declare(highway
    GIT_REPOSITORY https://github.com/google/highway.git
    GIT_TAG 2607d3b5b0113992fe84d3848859eae13b3b52c1)  # 1.4.0
  FetchContent_MakeAvailable(highway)
  # Not as FetchContent's SYSTEM option, which CMake 3.25.1 takes for part of the tag.
  set_target_properties(hwy PROPERTIES SYSTEM ON)
  if(NOT TARGET hwy::hwy)
    add_library(hwy::hwy ALIAS hwy)
  endif()
endif()
