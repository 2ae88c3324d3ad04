# Corrections to xgrammar, made on copies of its files. Drop each when a release has it.
function(fix_xgrammar file wrong right)
  set(source ${TOKENDRAW_XGRAMMAR_DIR}/cpp/${file})
  file(READ ${source} text)
  string(REGEX REPLACE "${wrong}" "${right}" fixed "${text}")
  if(fixed STREQUAL text)
    message(FATAL_ERROR "xgrammar's ${file} no longer has the fault that ${CMAKE_CURRENT_FUNCTION_LIST_FILE} fixes")
  endif()
  # Copied only if it differs, so that configuring again rebuilds nothing.
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/xgrammar/${file})
  file(WRITE ${copy}.new "${fixed}")
  file(COPY_FILE ${copy}.new ${copy} ONLY_IF_DIFFERENT)
  get_target_property(sources xgrammar SOURCES)
  list(REMOVE_ITEM sources ${source})
  set_target_properties(xgrammar PROPERTIES SOURCES "${sources};${copy}")
  set_source_files_properties(${copy} TARGET_DIRECTORY xgrammar
    PROPERTIES INCLUDE_DIRECTORIES ${TOKENDRAW_XGRAMMAR_DIR}/cpp)
endfunction()

# A lookahead cut the ends of a class's ranges to 8 bits, so U+2022 stood for a quote.
fix_xgrammar(earley_parser.cc "static_cast<uint8_t>\\((sub_sequence\\[[i +1]+\\])\\)" "\\1")

# A token that merely contained the one before it was rejected along with that one.
fix_xgrammar(tokenizer_info.cc
  "token\\.find\\(prefix_stack\\.top\\(\\)\\.first\\) == std::string::npos"
  "token.rfind(prefix_stack.top().first, 0) != 0")

# The search for forced text had no end where a grammar forces text for ever.
fix_xgrammar(grammar_matcher.cc
  "while \\(can_find_next_char\\)" "while (can_find_next_char && result.size() < 32)")
