# scripts/build-libllama has CMake read this inside llama.cpp's own project.

if(LLAMA_BUILD_SERVER)
  # llama-server's install rule leaves out the library that holds its code.
  cmake_language(DEFER CALL install TARGETS llama-server-impl LIBRARY)
else()
  # llama-cpp-python always asks for the common library, which only llama.cpp's programs use.
  set(LLAMA_BUILD_COMMON OFF)
endif()

# Two of GCC's tunings slow the matrix product of a batch. Most of them clear each tile's sums with
# `rep stos`, which is slow to start, and GCC 12's for Zen loads an operand anew for every product.
function(tokendraw_tune_matrix_product)
  set(options -mmemset-strategy=libcall:-1:noalign)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14)
    list(APPEND options -mtune=generic)
  endif()
  set_property(SOURCE ggml/src/ggml-cpu/llamafile/sgemm.cpp DIRECTORY ggml/src
    APPEND PROPERTY COMPILE_OPTIONS ${options})
endfunction()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  cmake_language(DEFER CALL tokendraw_tune_matrix_product)
endif()

# The loader takes any library of the same soname that a process has, such as llama-cpp-python's.
function(tokendraw_rename_libraries)
  foreach(library llama mtmd ggml ggml-base ${GGML_AVAILABLE_BACKENDS})
    get_target_property(type ${library} TYPE)
    if(type STREQUAL SHARED_LIBRARY)
      set_target_properties(${library} PROPERTIES SOVERSION tokendraw)
    endif()
  endforeach()
endfunction()

# For a libllama that a Python package carries.
if(TOKENDRAW_CARRIED)
  cmake_language(DEFER CALL tokendraw_rename_libraries)
  # Only the native kind would define this, and the kinds could not share these objects in ccache.
  cmake_language(DEFER CALL target_compile_definitions llama PRIVATE GGML_BACKEND_SHARED)
  install(FILES LICENSE DESTINATION licenses)
  install(DIRECTORY licenses vendor DESTINATION licenses OPTIONAL FILES_MATCHING PATTERN LICENSE*)
endif()
