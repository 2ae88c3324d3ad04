find_package(CURL REQUIRED)

tokendraw_library(hub
  SOURCES client.cpp download.cpp files.cpp gguf.cpp http.cpp hub.cpp listing.cpp reference.cpp
          settings.cpp text.cpp
  PRIVATE CURL::libcurl tokendraw_digest nlohmann_json::nlohmann_json)
set_target_properties(tokendraw_hub PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
