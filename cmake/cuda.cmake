# Finds nvcc, and holds the settings of the targets that it compiles.

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)
  message(FATAL_ERROR "TOKENDRAW_CUDA needs nvcc 12 or later, and none that works was found. "
    "Put it on PATH, set CMAKE_CUDA_COMPILER, or configure with -DTOKENDRAW_CUDA=OFF.")
endif()

# Machine code for each generation that this nvcc knows, and PTX for later cards. Without machine
# code, a process compiles the PTX before its first draw.
if(DEFINED CMAKE_CUDA_ARCHITECTURES OR DEFINED ENV{CUDAARCHS})
  enable_language(CUDA)
else()
  enable_language(CUDA)
  set(architectures 80-real 90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    set(architectures 80-real 90-real 100-real 120)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "The GPUs to build for" FORCE)
endif()
# This nvcc's own, even if another toolkit is installed.
find_library(TOKENDRAW_CUDART cudart_static
  PATHS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} NO_DEFAULT_PATH REQUIRED)

# A fused multiply-add rounds differently from the CPU. With the pinned compilers warnings are errors,
# because nvcc only warns of a register spill, and of some calls to host functions from the device.
function(tokendraw_configure_cuda target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--fmad=false;-lineinfo;-Xptxas=--warn-on-spills>")
  if(TOKENDRAW_CUDA_WERROR)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xptxas=--warning-as-error>")
  endif()
endfunction()
