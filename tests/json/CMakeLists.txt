tokendraw_test(json SOURCES fields_test.cpp output_json_test.cpp params_json_test.cpp parse_test.cpp request_json_test.cpp
  LINK tokendraw_json)
