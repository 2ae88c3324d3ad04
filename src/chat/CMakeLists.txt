tokendraw_library(chat
  SOURCES chat_template.cpp conversation_json.cpp request_builder.cpp
  PRIVATE tokendraw_jinja tokendraw_json)
