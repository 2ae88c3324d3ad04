# What pip installs. The component `sampler` is the distribution tokendraw, `llm` is tokendraw-llm
# (see llm/pyproject.toml), and the wheel of scripts/wheel has both.

set(sampler DESTINATION tokendraw COMPONENT sampler)
set(llm_folder ${SKBUILD_PROJECT_NAME})

set_target_properties(_core _cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS _core _cuda ${sampler})
install(FILES ${package}/_core.pyi ${package}/_cuda.pyi ${sampler})
file(GLOB nanobind_licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/*)
install(FILES ${nanobind_licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind COMPONENT sampler)

# The two distributions pass C++ objects to each other, and pip upgrades either without the other.
file(GLOB_RECURSE shared_sources ${PROJECT_SOURCE_DIR}/include/*.h bindings/* tokendraw/_*.py)
tokendraw_digest_files(digest ${shared_sources})
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/sources.sha256 ${digest})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sources.sha256 ${sampler})

if(NOT TOKENDRAW_LLAMA)
  return()
endif()

set(binaries _engine tokendraw-guide-worker)
if(TOKENDRAW_PROGRAM)
  list(APPEND binaries tokendraw)
endif()
set_target_properties(${binaries} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
# With a RUNPATH, conda's Python would get the system's libcrypto beside its own libssl, and fail.
target_link_options(_engine PRIVATE LINKER:--disable-new-dtags)
install(TARGETS ${binaries} DESTINATION ${llm_folder} COMPONENT llm)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sources.sha256 DESTINATION ${llm_folder} COMPONENT llm)
install(FILES ${package}/_engine.pyi ${sampler})
install(FILES ${TOKENDRAW_XGRAMMAR_DIR}/LICENSE ${TOKENDRAW_XGRAMMAR_DIR}/NOTICE
  ${TOKENDRAW_XGRAMMAR_DIR}/3rdparty/picojson/picojson.h
  DESTINATION ${SKBUILD_METADATA_DIR}/licenses/xgrammar COMPONENT llm)

if(carried_llama)
  set_target_properties(${binaries} PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  # A portable libllama has a plug-in for each generation of processor.
  file(GLOB libraries ${carried_llama}/lib/*.so.tokendraw ${carried_llama}/lib/libggml-cpu-*.so)
  install(PROGRAMS ${libraries} DESTINATION ${llm_folder}/lib COMPONENT llm)
  install(DIRECTORY ${carried_llama}/licenses/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/llama.cpp COMPONENT llm)
endif()
