
tokendraw_executable(model_probe SOURCES model_probe.cpp
  LINK tokendraw_llama nlohmann_json::nlohmann_json)
tokendraw_test(passes SOURCES passes_test.cpp LINK tokendraw_llama)
