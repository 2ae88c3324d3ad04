// Reads lines from a terminal, with libedit's editing keys and history. The one place that knows
// libedit.
#pragma once

#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tokendraw::cli {

// The words that could stand at the end of `before_cursor`, whose last word is unfinished.
using Completer = std::function<std::vector<std::string>(std::string_view before_cursor)>;

// It sets the locale and a variable, so make it before any thread starts.
class LineEditor {
 public:
  // Reads stdin, and draws on `screen`. With an empty `history_file`, nothing is stored.
  LineEditor(std::FILE* screen, std::filesystem::path history_file, Completer completer);
  ~LineEditor();

  // What the user sent with Enter. A paste or Alt-Enter puts line breaks in it. Nothing after
  // Ctrl-D, or once interrupted().
  std::optional<std::string> read(const std::string& prompt);

  // Puts an entry in the history.
  void remember(const std::string& entry);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw::cli
