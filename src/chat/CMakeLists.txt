set(chat_sources
  call_ids.cpp chat_template.cpp conversation_json.cpp image_marks.cpp option_checks.cpp
  prompt_maker.cpp
  reply_json.cpp reply_reader.cpp request_builder.cpp roles.cpp special_names.cpp
  template_variables.cpp text_mask.cpp)
tokendraw_library(chat
  SOURCES ${chat_sources}
  PRIVATE tokendraw_jinja tokendraw_json tokendraw_options)
set_source_files_properties(${chat_sources} PROPERTIES UNITY_GROUP chat)

# One unit, which parses nlohmann_json once.
set(format_sources
  answer_format.cpp answer_guide.cpp answer_parser.cpp answer_plan.cpp argument_types.cpp
  call_detection.cpp detection.cpp named_formats.cpp plain_tools.cpp scanners.cpp
  template_probe.cpp)
list(TRANSFORM format_sources PREPEND format/)
target_sources(tokendraw_chat PRIVATE ${format_sources})
set_source_files_properties(${format_sources} PROPERTIES UNITY_GROUP format)
set_target_properties(tokendraw_chat PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
