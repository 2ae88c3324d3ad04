tokendraw_library(text SOURCES detokenizer.cpp output_text.cpp reasoning_cursor.cpp stop_strings.cpp)

# Apart, so that the guide worker does not load OpenSSL.
tokendraw_library(digest SOURCES digest.cpp PUBLIC OpenSSL::Crypto)

add_subdirectory(jinja)
