tokendraw_library(json
  SOURCES fields.cpp image_json.cpp output_json.cpp params_json.cpp parse.cpp request_json.cpp response_format.cpp values.cpp
  PUBLIC nlohmann_json::nlohmann_json tokendraw_engine
  PRIVATE tokendraw_image OpenSSL::Crypto)
# One unit, so that nlohmann_json is compiled once.
set_target_properties(tokendraw_json PROPERTIES UNITY_BUILD ON)
