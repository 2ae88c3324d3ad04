# What a build under pip does first: it checks the system, and compiles the libllama that it will carry.

# A conda on PATH would lend some libraries of its own, which do not fit the system's others.
if(TOKENDRAW_ENGINE)
  set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
endif()
tokendraw_check_packages()

set(TOKENDRAW_LLAMA_KIND native CACHE STRING "The kind of libllama to compile: see scripts/build-libllama")
if(TOKENDRAW_LLAMA AND NOT TOKENDRAW_LLAMA_DIR)
  set(carried_llama ${PROJECT_BINARY_DIR}/libllama)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env PYTHON=${Python_EXECUTABLE}
      ${PROJECT_SOURCE_DIR}/scripts/build-libllama ${TOKENDRAW_LLAMA_KIND} ${carried_llama} -DTOKENDRAW_CARRIED=ON
    COMMAND_ERROR_IS_FATAL ANY)
  set(TOKENDRAW_LLAMA_DIR ${carried_llama})
endif()
