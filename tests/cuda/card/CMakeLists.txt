# The C++ tests that scripts/gpu-check runs, and its timing of one read. They need neither Highway nor GoogleTest.
include(../sources.cmake)

set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB decode_sources CONFIGURE_DEPENDS ${src}/decode/*.cpp ${src}/params/*.cpp)
list(FILTER decode_sources EXCLUDE REGEX "/beam_[a-z_]*.cpp$")
tokendraw_library(card_oracle SOURCES
  ${decode_sources} ${src}/kernels/reference/reference.cpp ${src}/kernels/row_checks.cpp
  reference_sampler.cpp)

add_executable(card_test ${cuda_test_sources} graph_test.cu main.cpp)
tokendraw_configure_cuda(card_test)
target_include_directories(card_test PRIVATE . ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(card_test PRIVATE TOKENDRAW_RANDOM_CASES=600)
# The tests' own code is slow to optimise, and the time goes to the oracle and the card.
target_compile_options(card_test PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
target_link_libraries(card_test PRIVATE tokendraw_cuda tokendraw_card_oracle)

add_library(gpu_bench MODULE ${PROJECT_SOURCE_DIR}/bench/gpu_bench.cu)
tokendraw_configure_cuda(gpu_bench)
target_link_libraries(gpu_bench PRIVATE tokendraw_cuda)
set_target_properties(gpu_bench PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
