tokendraw_test(decode
  SOURCES beam_property_test.cpp beam_test.cpp draft_test.cpp history_test.cpp
    sequence_property_test.cpp sequence_test.cpp
  LINK tokendraw::sampler)
tokendraw_executable(beam_probe SOURCES beam_probe.cpp LINK tokendraw::sampler)

# The example in docs/guide/cpp.md is compiled as it stands there.
set(page ${PROJECT_SOURCE_DIR}/docs/guide/cpp.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
string(REGEX MATCH "```cpp\n(#include[^`]*)```[^`]*```text\n([^`]*)```" found "${text}")
set(example "${CMAKE_MATCH_1}")
set(expected "${CMAKE_MATCH_2}")
file(CONFIGURE OUTPUT library_example.cpp CONTENT "@example@" @ONLY)
tokendraw_executable(library_example
  SOURCES ${CMAKE_CURRENT_BINARY_DIR}/library_example.cpp LINK tokendraw::sampler)
add_test(NAME library_example COMMAND library_example)
set_tests_properties(library_example PROPERTIES PASS_REGULAR_EXPRESSION "^${expected}$")
