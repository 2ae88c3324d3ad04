# scripts/build-libllama has CMake read this inside llama.cpp's own project.

if(LLAMA_BUILD_SERVER)
  # llama-server's install rule leaves out the library that holds its code.
  cmake_language(DEFER CALL install TARGETS llama-server-impl LIBRARY)
else()
  # llama-cpp-python always asks for the common library, which only llama.cpp's programs use.
  set(LLAMA_BUILD_COMMON OFF)
endif()
