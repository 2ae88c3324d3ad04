// What the user of a chat enters, on a terminal or through a pipe: a message or a command at a
// time.
#pragma once

#include <optional>
#include <string>

#include "cli/chat/line_editor.h"
#include "cli/text_reader.h"

namespace tokendraw::cli {

struct ChatEntry {
  std::string command;       // With its slash. Empty for a message.
  std::string text;          // The message, or what follows the command.
  bool is_too_long = false;  // Past kMaxLineBytes. The text is then not all there.
};

class EntryReader {
 public:
  // LineEditor says when to make one.
  EntryReader(bool stores_history, Completer completer);

  bool is_interactive() const { return editor_.has_value(); }

  // The next entry that is not blank: a line, a paste, or the lines between two """. Nothing at the
  // end of the input, or once interrupted(). On a terminal, Ctrl-C only drops what was typed.
  std::optional<ChatEntry> next(const std::string& prompt);

 private:
  std::optional<Line> next_line(const std::string& prompt);
  void read_block(ChatEntry& entry);

  std::optional<LineEditor> editor_;
  std::optional<TextReader> pipe_;
};

}  // namespace tokendraw::cli
