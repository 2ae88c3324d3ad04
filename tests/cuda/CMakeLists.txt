include(sources.cmake)

if(NOT TOKENDRAW_CUDA)
  tokendraw_test(cuda_absent SOURCES absent_test.cpp LINK tokendraw_cuda)
endif()

# The shim switches stacks in assembly.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

tokendraw_library(cuda_shim SOURCES shim/fiber.cpp shim/grid.cpp)
# Searched ahead of src, so that the kernels get the shim's device.h.
target_compile_options(tokendraw_cuda_shim PUBLIC -iquote${CMAKE_CURRENT_SOURCE_DIR}/shim)
set(random_cases 200)
if(TOKENDRAW_SANITIZE MATCHES thread)
  target_compile_options(tokendraw_cuda_shim PRIVATE -fno-sanitize=thread)
  target_compile_definitions(tokendraw_cuda_shim
    PRIVATE TOKENDRAW_SHIM_TSAN PUBLIC TOKENDRAW_CUDA_THREADS=64)
  set(random_cases 60)
elseif(TOKENDRAW_SANITIZE)
  set(random_cases 60)
endif()

tokendraw_library(cuda_on_host
  SOURCES shim/kernels.cpp ${PROJECT_SOURCE_DIR}/src/kernels/cuda/batch.cpp
  PRIVATE tokendraw_cuda_shim)
target_compile_options(tokendraw_cuda_on_host PRIVATE -ffp-contract=off)

tokendraw_test(cuda SOURCES ${cuda_test_sources} hazards_test.cpp traffic_test.cpp
  LINK tokendraw_cuda_on_host tokendraw_cuda_shim tokendraw_decode tokendraw_kernels tokendraw_reference)
target_compile_definitions(cuda_test PRIVATE TOKENDRAW_RANDOM_CASES=${random_cases})

# The Python binding over the shim, for tests/python/bindings/test_python_gpu.py.
if(TOKENDRAW_PYTHON)
  add_library(cuda_module_on_host MODULE
    ${PROJECT_SOURCE_DIR}/python/bindings/cuda_module.cpp ${PROJECT_SOURCE_DIR}/python/bindings/op_call.cpp)
  target_include_directories(cuda_module_on_host PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(cuda_module_on_host PRIVATE tokendraw_cuda_on_host nanobind-static-abi3)
  set_target_properties(cuda_module_on_host PROPERTIES
    CXX_VISIBILITY_PRESET hidden PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()

tokendraw_executable(cuda_planted_faults SOURCES shim/planted_faults.cpp LINK tokendraw_cuda_shim)
function(expect_found fault report)
  add_test(NAME cuda_shim_${fault} COMMAND cuda_planted_faults ${fault})
  set_tests_properties(cuda_shim_${fault} PROPERTIES PASS_REGULAR_EXPRESSION "${report}")
endfunction()

expect_found(no_fault "^sum 6\n$")
expect_found(divergence "a warp diverged")
expect_found(misaligned_vector "a misaligned vector")
if(TOKENDRAW_SANITIZE MATCHES thread)
  foreach(fault missing_barrier shuffle_as_barrier relaxed_arrival)
    expect_found(${fault} "ThreadSanitizer: data race")
  endforeach()
elseif(TOKENDRAW_SANITIZE MATCHES address)
  foreach(fault shared_overrun global_overrun)
    expect_found(${fault} "AddressSanitizer: heap-buffer-overflow")
  endforeach()
endif()
