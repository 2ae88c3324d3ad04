# find_package(tokendraw) gives tokendraw::sampler, which needs Highway alone, and tokendraw::cuda.
# find_package(tokendraw COMPONENTS engine) gives tokendraw::engine too.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(hwy CONFIG)
include(${CMAKE_CURRENT_LIST_DIR}/sampler.cmake)
# Lets find_package(llama) find the one that the engine was built with.
include(${CMAKE_CURRENT_LIST_DIR}/libllama.cmake OPTIONAL)

if("engine" IN_LIST tokendraw_FIND_COMPONENTS AND NOT TARGET tokendraw::engine)
  if(NOT EXISTS ${CMAKE_CURRENT_LIST_DIR}/engine.cmake)
    set(tokendraw_FOUND OFF)
    set(tokendraw_NOT_FOUND_MESSAGE "This tokendraw was built without its engine.")
    return()
  endif()
  find_dependency(CURL)
  find_dependency(ICU COMPONENTS uc i18n)
  find_dependency(OpenSSL COMPONENTS Crypto)
  find_dependency(nlohmann_json)
  find_dependency(PNG)
  find_dependency(spdlog)
  if(NOT TARGET llama)
    find_dependency(llama)
  endif()
  include(${CMAKE_CURRENT_LIST_DIR}/find_library.cmake)
  tokendraw_find_library(exif libexif/exif-data.h)
  tokendraw_find_library(turbojpeg turbojpeg.h)
  tokendraw_find_library(mtmd mtmd.h HINTS ${LLAMA_LIB_DIR}/..)
  include(${CMAKE_CURRENT_LIST_DIR}/engine.cmake)

  # Grammars compile in a worker program. This tells the engine where it was installed.
  get_target_property(tokendraw_worker tokendraw::tokendraw-guide-worker LOCATION)
  set(tokendraw_worker_source ${CMAKE_BINARY_DIR}/tokendraw_worker_path.cpp)
  file(CONFIGURE OUTPUT ${tokendraw_worker_source} CONTENT
    "namespace tokendraw::guide {\nconst char* default_worker_path() { return R\"(@tokendraw_worker@)\"; }\n}\n")
  target_sources(tokendraw::engine INTERFACE ${tokendraw_worker_source})
endif()
