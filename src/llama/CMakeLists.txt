set(TOKENDRAW_LLAMA_DIR "" CACHE PATH "Where another libllama is installed: see docs/guide/models.md")
# What an earlier choice found must not outlive it.
foreach(found llama_DIR llama_LIBRARY ggml_DIR GGML_LIBRARY GGML_BASE_LIBRARY GGML_CPU_LIBRARY
    GGML_BLAS_LIBRARY GGML_VULKAN_LIBRARY GGML_CUDA_LIBRARY)
  if(DEFINED TOKENDRAW_LLAMA_DIR_IN_USE AND NOT TOKENDRAW_LLAMA_DIR STREQUAL TOKENDRAW_LLAMA_DIR_IN_USE)
    unset(${found} CACHE)
  endif()
endforeach()
set(TOKENDRAW_LLAMA_DIR_IN_USE "${TOKENDRAW_LLAMA_DIR}" CACHE INTERNAL "")
find_package(ICU REQUIRED COMPONENTS uc i18n)
if(TOKENDRAW_LLAMA_DIR)
  list(PREPEND CMAKE_PREFIX_PATH ${TOKENDRAW_LLAMA_DIR})
  find_package(llama 1 REQUIRED GLOBAL PATHS ${TOKENDRAW_LLAMA_DIR} NO_DEFAULT_PATH)
  # Its own needs, such as the system's OpenMP and glibc, lie outside our linker's sysroot.
  target_link_options(llama INTERFACE LINKER:--allow-shlib-undefined)
else()
  find_package(llama 1 REQUIRED GLOBAL)
endif()
tokendraw_find_library(mtmd mtmd.h HINTS ${LLAMA_LIB_DIR}/.. NO_DEFAULT_PATH)

# INSTALL_RPATH_USE_LINK_PATH leaves out folders inside the checkout, which is where ours lies.
set(CMAKE_INSTALL_RPATH ${CMAKE_INSTALL_RPATH} ${LLAMA_LIB_DIR} PARENT_SCOPE)

# Reading a checkpoint needs no forward pass, so the fuzz target builds from these alone.
set(import_sources
  gguf/keys.cpp gguf/metadata.cpp
  import/architecture.cpp import/checkpoint.cpp import/family.cpp import/generation_config.cpp
  import/gguf_writer.cpp import/graph.cpp import/import.cpp import/json_value.cpp
  import/match_tensors.cpp import/pickle.cpp import/read_decoder.cpp import/rope.cpp
  import/safetensors.cpp import/sentencepiece.cpp import/stored_tensor.cpp
  import/tokenizer_files.cpp import/tokenizer_json.cpp import/tokenizer_steps.cpp
  import/torch_file.cpp import/weight_type.cpp import/vision_tower.cpp import/write_decoder.cpp
  import/zip_archive.cpp)
tokendraw_library(import
  SOURCES ${import_sources}
  PUBLIC llama tokendraw_tokenizer nlohmann_json::nlohmann_json
  PRIVATE ICU::i18n ICU::uc)
set_target_properties(tokendraw_import PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# Imports are cached under a digest of the code that wrote them, so none outlives a fix.
file(GLOB importer_files CONFIGURE_DEPENDS gguf/* import/* ../tokenizer/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${importer_files})
tokendraw_digest_files(importer_digest ${importer_files})
set_source_files_properties(import/import.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENDRAW_IMPORTER_DIGEST="${importer_digest}")

tokendraw_library(llama
  SOURCES cache_layout.cpp cgroup.cpp
    context.cpp context_plan.cpp llama_model.cpp llama_tokenizer.cpp load.cpp locate.cpp machine.cpp
    passes.cpp projector.cpp runtime.cpp sequence_cache.cpp start_engine.cpp weights.cpp
    weights_digest.cpp
  PUBLIC tokendraw_engine
  PRIVATE tokendraw_import tokendraw_hub tokendraw::mtmd ${CMAKE_DL_LIBS})
set_target_properties(tokendraw_llama PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
