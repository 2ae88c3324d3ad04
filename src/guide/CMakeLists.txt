# What the library and its worker program share.
tokendraw_library(grammar
  SOURCES
    grammar/characters.cpp grammar/derivatives.cpp grammar/languages.cpp grammar/rules.cpp
    messages.cpp packing.cpp)

tokendraw_library(matcher
  SOURCES
    match/automaton.cpp match/cursor.cpp match/distinct_values.cpp match/masks.cpp match/matcher.cpp
    match/parser.cpp match/vocabulary.cpp
  PUBLIC tokendraw_grammar
  PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(tokendraw_grammar tokendraw_matcher PROPERTIES UNITY_BUILD ON)

# The compilers of patterns and schemas, which run only in the worker.
find_package(ICU REQUIRED COMPONENTS uc)
tokendraw_library(regex
  SOURCES
    grammar/regex.cpp grammar/regex_classes.cpp grammar/regex_parser.cpp grammar/regex_paths.cpp
    grammar/unicode_sets.cpp
  PUBLIC tokendraw_grammar
  PRIVATE ICU::uc)
tokendraw_library(schema
  SOURCES
    schema/argument_tags.cpp schema/containers.cpp schema/document.cpp schema/formats.cpp
    schema/json.cpp schema/json_grammar.cpp schema/numbers.cpp schema/satisfy.cpp
    schema/shape.cpp schema/solver.cpp schema/violate.cpp
  PUBLIC tokendraw_regex nlohmann_json::nlohmann_json)

tokendraw_executable(tokendraw-guide-worker
  SOURCES worker/ebnf.cpp worker/main.cpp worker/to_grammar.cpp worker/tool_arguments.cpp
  LINK tokendraw_schema xgrammar)
target_include_directories(tokendraw-guide-worker SYSTEM PRIVATE ${TOKENDRAW_XGRAMMAR_DIR}/cpp)
set_target_properties(tokendraw_regex tokendraw_schema tokendraw-guide-worker
  PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

tokendraw_library(guide SOURCES compiler.cpp worker_process.cpp PRIVATE tokendraw_matcher Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(tokendraw_guide tokendraw-guide-worker)
set_source_files_properties(worker_process.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENDRAW_GUIDE_WORKER="$<TARGET_FILE:tokendraw-guide-worker>")
