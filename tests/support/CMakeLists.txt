tokendraw_library(test_support
  SOURCES piece_tokenizer.cpp scripted_model.cpp seeing_model.cpp
  PUBLIC Threads::Threads)
target_include_directories(tokendraw_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
set_target_properties(tokendraw_test_support PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
