option(TOKENDRAW_LIBFUZZER "Link the fuzz targets with libFuzzer (needs Clang)" OFF)

# tokendraw_fuzzer(NAME LINK ...) makes NAME_fuzz from NAME_fuzz.cpp, which defines
# LLVMFuzzerTestOneInput. Under the fuzz preset that is a libFuzzer program, for scripts/fuzz.
# Otherwise it is a test that replays corpus/NAME/: our seeds, and every input that ever failed.
function(tokendraw_fuzzer name)
  tokendraw_executable(${name}_fuzz SOURCES ${name}_fuzz.cpp ${ARGN})
  if(TOKENDRAW_LIBFUZZER)
    target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${name}_fuzz PRIVATE tokendraw_fuzz_replay)
    add_test(NAME ${name}_fuzz COMMAND ${name}_fuzz ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
  endif()
endfunction()

tokendraw_library(fuzz_replay SOURCES replay.cpp)

tokendraw_fuzzer(template LINK tokendraw_jinja)
tokendraw_fuzzer(guide LINK tokendraw_schema tokendraw_matcher tokendraw_test_support)
if(TOKENDRAW_LIBFUZZER)
  # Only the parser's files: its libraries would have the engine and xgrammar built again.
  set(parser answer_format answer_guide answer_parser answer_plan argument_types named_formats scanners)
  list(TRANSFORM parser REPLACE ".+" "chat/format/\\0.cpp")
  list(APPEND parser json/parse.cpp json/values.cpp)
  list(TRANSFORM parser PREPEND ${PROJECT_SOURCE_DIR}/src/)
  tokendraw_fuzzer(answer ${parser} LINK tokendraw_params nlohmann_json::nlohmann_json)
  set_target_properties(answer_fuzz PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
else()
  tokendraw_fuzzer(answer LINK tokendraw_chat tokendraw_json)
endif()

# Targets that need the program's libraries go below this line.
if(NOT TOKENDRAW_PROGRAM)
  return()
endif()

tokendraw_fuzzer(request LINK tokendraw_lmi tokendraw_test_support)
tokendraw_fuzzer(tensor LINK tokendraw_triton tokendraw_test_support)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
tokendraw_fuzzer(handover LINK tokendraw_disagg OpenSSL::Crypto)
tokendraw_fuzzer(checkpoint LINK tokendraw_import)
