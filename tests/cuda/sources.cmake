# The test bodies that run both on the shim and on a card.
set(cuda_test_sources
  cuda/cuda_backends.cpp cuda/batch_test.cpp cuda/draft_test.cpp cuda/paths_test.cpp
  cuda/slots_test.cpp kernels/cases_test.cpp kernels/property_test.cpp)
list(TRANSFORM cuda_test_sources PREPEND ${PROJECT_SOURCE_DIR}/tests/)
