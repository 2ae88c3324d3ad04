tokendraw_library(options SOURCES option.cpp table.cpp)
set_target_properties(tokendraw_options PROPERTIES UNITY_BUILD ON)
