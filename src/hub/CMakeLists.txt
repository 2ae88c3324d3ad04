find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

tokendraw_library(hub
  SOURCES digest.cpp download.cpp files.cpp http.cpp hub.cpp listing.cpp settings.cpp
  PRIVATE CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json)
set_target_properties(tokendraw_hub PROPERTIES UNITY_BUILD ON)
