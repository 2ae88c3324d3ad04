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

tokendraw_executable(tokendraw-guide-worker
  SOURCES
    grammar/regex.cpp grammar/regex_parser.cpp worker/ebnf.cpp worker/main.cpp
    schema/argument_tags.cpp worker/tool_arguments.cpp
    schema/containers.cpp schema/document.cpp schema/formats.cpp schema/json_grammar.cpp
    schema/numbers.cpp schema/satisfy.cpp schema/shape.cpp schema/solver.cpp schema/violate.cpp
    worker/to_grammar.cpp
  LINK tokendraw_grammar xgrammar nlohmann_json::nlohmann_json)
target_include_directories(tokendraw-guide-worker SYSTEM PRIVATE ${TOKENDRAW_XGRAMMAR_DIR}/cpp)
# Two units, of which only the second parses nlohmann_json.
set_target_properties(tokendraw-guide-worker PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
get_target_property(worker_sources tokendraw-guide-worker SOURCES)
foreach(source ${worker_sources})
  if(source MATCHES "^schema/|to_grammar|tool_arguments")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP schema)
  else()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP grammar)
  endif()
endforeach()

tokendraw_library(guide SOURCES compiler.cpp worker_process.cpp PRIVATE tokendraw_matcher Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(tokendraw_guide tokendraw-guide-worker)
set_source_files_properties(worker_process.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENDRAW_GUIDE_WORKER="$<TARGET_FILE:tokendraw-guide-worker>")
