# CMake reads this inside llama-cpp-python's project. A portable libllama compiles the same kernels for
# 14 generations of processor, and the tests run two. The rest become empty plug-ins, which ggml skips.

function(empty_other_kernels)
  file(TOUCH ${CMAKE_BINARY_DIR}/empty.c)
  list(FILTER GGML_AVAILABLE_BACKENDS EXCLUDE REGEX "-(sse42|haswell)$")
  set_target_properties(${GGML_AVAILABLE_BACKENDS} PROPERTIES SOURCES ${CMAKE_BINARY_DIR}/empty.c LINK_LIBRARIES "")
endfunction()
cmake_language(DEFER CALL empty_other_kernels)
