tokendraw_library(text SOURCES detokenizer.cpp output_text.cpp stop_strings.cpp)

add_subdirectory(jinja)
