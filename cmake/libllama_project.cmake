# scripts/build-libllama has CMake read this inside llama.cpp's own project.

if(LLAMA_BUILD_SERVER)
  # llama-server's install rule leaves out the library that holds its code.
  cmake_language(DEFER CALL install TARGETS llama-server-impl LIBRARY)
else()
  # llama-cpp-python always asks for the common library, which only llama.cpp's programs use.
  set(LLAMA_BUILD_COMMON OFF)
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
