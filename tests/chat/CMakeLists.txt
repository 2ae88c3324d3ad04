tokendraw_test(chat
  SOURCES answer_format_test.cpp chat_template_test.cpp conversation_test.cpp history_test.cpp
    plain_text_test.cpp
  LINK tokendraw_chat tokendraw_json tokendraw_test_support)
tokendraw_executable(chat_probe
  SOURCES chat_probe.cpp
  LINK tokendraw_chat tokendraw_test_support nlohmann_json::nlohmann_json)
tokendraw_executable(format_probe
  SOURCES format_probe.cpp
  LINK tokendraw_chat tokendraw_test_support nlohmann_json::nlohmann_json)
