tokendraw_executable(scripted_tokendraw
  SOURCES scripted_main.cpp ${PROJECT_SOURCE_DIR}/src/llama/start_engine.cpp
  LINK tokendraw_generate_command tokendraw_chat_command tokendraw_test_support)
