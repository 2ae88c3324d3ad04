find_package(ICU REQUIRED COMPONENTS uc)

tokendraw_library(jinja
  SOURCES access.cpp analysis.cpp arguments.cpp budget.cpp evaluator.cpp expression_parser.cpp
          filters.cpp formatting.cpp from_json.cpp globals.cpp lexer.cpp methods.cpp operators.cpp
          parser.cpp predicates.cpp printing.cpp renderer.cpp sequence_filters.cpp text.cpp value.cpp
  PRIVATE ICU::uc nlohmann_json::nlohmann_json)
set_target_properties(tokendraw_jinja PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
