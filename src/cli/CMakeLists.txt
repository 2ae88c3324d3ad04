find_package(CLI11 REQUIRED)

# Leaves load.h to the program, so that the tests can put a scripted model behind the commands.
tokendraw_library(cli
  SOURCES answer_printer.cpp console.cpp engine_flags.cpp explain_command.cpp
    explanation_table.cpp input.cpp one_answer.cpp param_flags.cpp parser.cpp prompt_flags.cpp
    reference_commands.cpp request_maker.cpp text_reader.cpp wakeup.cpp
  PUBLIC tokendraw_options tokendraw_json tokendraw_chat
  PRIVATE CLI11::CLI11 spdlog::spdlog)
set_target_properties(tokendraw_cli PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(parser.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS TOKENDRAW_VERSION="${PROJECT_VERSION}")

tokendraw_library(generate_command
  SOURCES generate_command.cpp batch/batch.cpp batch/batch_flags.cpp batch/columns.cpp batch/csv.cpp
    batch/pending_result.cpp batch/json_records.cpp batch/json_results.cpp batch/line_request.cpp
    batch/output_file.cpp batch/records.cpp batch/result_sink.cpp batch/table_header.cpp
    batch/table_records.cpp batch/table_results.cpp
  PUBLIC tokendraw_cli
  PRIVATE tokendraw_openai tokendraw_digest spdlog::spdlog)
target_include_directories(tokendraw_generate_command SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
set_target_properties(tokendraw_generate_command PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(batch/csv.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(chat)

find_package(yaml-cpp REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp)  # Before 0.8.
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()
tokendraw_library(serve_command
  SOURCES serve_command.cpp serve_config.cpp yaml_value.cpp
  PRIVATE tokendraw_cli tokendraw_server spdlog::spdlog yaml-cpp::yaml-cpp)
set_target_properties(tokendraw_serve_command PROPERTIES UNITY_BUILD ON)

# tokendraw_cli calls into tokendraw_llama, so GNU ld must meet it first.
tokendraw_executable(tokendraw
  SOURCES main.cpp
  LINK tokendraw_generate_command tokendraw_chat_command tokendraw_serve_command tokendraw_cli
    tokendraw_llama)
