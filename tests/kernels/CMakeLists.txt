tokendraw_test(kernels
  SOURCES cpu_backends.cpp cases_test.cpp property_test.cpp sampler_test.cpp shortcut_test.cpp
  LINK tokendraw_kernels tokendraw_reference hwy::hwy)

# A million draws check the statistics, which a sanitizer does not change.
if(NOT TOKENDRAW_SANITIZE)
  tokendraw_test(distribution SOURCES distribution_test.cpp LINK tokendraw_kernels tokendraw_reference)
  # It replaces malloc, as the sanitizers do.
  tokendraw_test(allocation SOURCES allocation_test.cpp LINK tokendraw_kernels)
endif()
