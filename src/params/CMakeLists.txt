tokendraw_library(params
  SOURCES aliases.cpp explain.cpp param_text.cpp strategy.cpp suggestion.cpp table.cpp validate.cpp)
