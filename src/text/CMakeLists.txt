tokendraw_library(text SOURCES detokenizer.cpp output_text.cpp reasoning_cursor.cpp stop_strings.cpp)
set_target_properties(tokendraw_text PROPERTIES UNITY_BUILD ON)

# Apart, so that the guide worker does not load OpenSSL.
tokendraw_library(digest SOURCES digest.cpp PUBLIC OpenSSL::Crypto)

add_subdirectory(jinja)
