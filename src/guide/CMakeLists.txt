# What the library and its worker program share.
tokendraw_library(matcher SOURCES messages.cpp matcher.cpp packing.cpp vocabulary.cpp PUBLIC xgrammar)
set_source_files_properties(packing.cpp PROPERTIES COMPILE_OPTIONS
  "-isystem${TOKENDRAW_XGRAMMAR_DIR}/cpp;-isystem${TOKENDRAW_XGRAMMAR_DIR}/3rdparty/picojson")

tokendraw_executable(tokendraw-guide-worker
  SOURCES
    grammar/characters.cpp grammar/languages.cpp grammar/regex.cpp grammar/regex_parser.cpp
    grammar/rules.cpp grammar/rule_writer.cpp worker/main.cpp
    schema/containers.cpp schema/document.cpp schema/formats.cpp schema/json_grammar.cpp
    schema/numbers.cpp schema/satisfy.cpp schema/shape.cpp schema/solver.cpp schema/violate.cpp
    worker/to_grammar.cpp
  LINK tokendraw_matcher nlohmann_json::nlohmann_json)
# Two units, of which only the second parses nlohmann_json. Its time goes to xgrammar's masks, so
# its own code is built for a short compile.
set_target_properties(tokendraw-guide-worker PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
get_target_property(worker_sources tokendraw-guide-worker SOURCES)
foreach(source ${worker_sources})
  if(source MATCHES "^schema/|to_grammar")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP schema)
  else()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP grammar)
  endif()
endforeach()
target_compile_options(tokendraw-guide-worker PRIVATE -O1)

tokendraw_library(guide SOURCES compiler.cpp worker_process.cpp PRIVATE tokendraw_matcher Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(tokendraw_guide tokendraw-guide-worker)
set_source_files_properties(worker_process.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENDRAW_GUIDE_WORKER="$<TARGET_FILE:tokendraw-guide-worker>")
