find_package(CURL REQUIRED)

tokendraw_library(hub
  SOURCES download.cpp files.cpp http.cpp hub.cpp listing.cpp settings.cpp
  PRIVATE CURL::libcurl tokendraw_digest nlohmann_json::nlohmann_json)
set_target_properties(tokendraw_hub PROPERTIES UNITY_BUILD ON)
