find_path(LIBEDIT_INCLUDE_DIR histedit.h REQUIRED)
find_library(LIBEDIT_LIBRARY edit REQUIRED)

tokendraw_library(chat_command
  SOURCES chat_command.cpp chat_printer.cpp chat_setup.cpp entries.cpp line_editor.cpp session.cpp
    slash_commands.cpp turns.cpp
  PRIVATE tokendraw_cli spdlog::spdlog ${LIBEDIT_LIBRARY})
target_include_directories(tokendraw_chat_command SYSTEM PRIVATE ${LIBEDIT_INCLUDE_DIR})
set_target_properties(tokendraw_chat_command PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
