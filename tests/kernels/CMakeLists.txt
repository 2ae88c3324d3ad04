tokendraw_test(kernels
  SOURCES cpu_backends.cpp cases_test.cpp property_test.cpp sampler_test.cpp shortcut_test.cpp
  LINK tokendraw_kernels tokendraw_reference hwy::hwy)

# A million draws check the statistics, which neither a sanitizer nor an emulator changes.
if(NOT TOKENDRAW_SANITIZE AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  tokendraw_test(distribution SOURCES distribution_test.cpp LINK tokendraw_kernels tokendraw_reference)
endif()

# It replaces malloc, as the sanitizers do.
if(NOT TOKENDRAW_SANITIZE)
  tokendraw_test(allocation SOURCES allocation_test.cpp LINK tokendraw_kernels)
endif()

if(CMAKE_CROSSCOMPILING_EMULATOR MATCHES qemu AND CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # The kernel's tests on one of qemu's processors, for which dispatch must choose `target`.
  function(emulate test processor target)
    if(NOT TEST ${test})
      add_test(NAME ${test} COMMAND kernels_test --gtest_brief=1)
    endif()
    set_tests_properties(${test} PROPERTIES ENVIRONMENT "QEMU_CPU=${processor};TOKENDRAW_TEST_TARGET=${target}")
  endfunction()

  emulate(kernels cortex-a53 NEON)
  emulate(kernels_sve2_128 neoverse-n2 SVE2_128)
  emulate(kernels_sve_256 neoverse-v1 SVE_256)
  # The code for any width, with fewer lanes than a mask's byte and with more than the kernel uses.
  emulate(kernels_sve_any_128 a64fx,sve128=on SVE)
  emulate(kernels_sve_any_1024 max,sve-default-vector-length=128 SVE)
endif()
