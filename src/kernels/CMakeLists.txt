tokendraw_library(reference SOURCES reference/reference.cpp row_checks.cpp)
set_target_properties(tokendraw_reference PROPERTIES EXCLUDE_FROM_ALL ON)

tokendraw_library(kernels
  SOURCES cpu/probs.cpp cpu/row_kernel.cpp cpu/sampler.cpp cpu/thread_pool.cpp row_checks.cpp
  PRIVATE hwy::hwy Threads::Threads)
# An embedder's build may have no optimisation, and vector code is unusable without it.
target_compile_options(tokendraw_kernels PRIVATE $<$<CONFIG:,Debug>:-O2>)
