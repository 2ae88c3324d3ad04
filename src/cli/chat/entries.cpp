#include "cli/chat/entries.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <utility>

#include "cli/console.h"
#include "cli/wakeup.h"

namespace tokendraw::cli {
namespace {

constexpr std::string_view kQuotes = R"(""")";
constexpr std::string_view kBlanks = " \t\n";

// Where the XDG Base Directory Specification puts it. Empty if the user has no such folder.
std::filesystem::path history_file() {
  for (const auto& [variable, folder] :
       {std::pair("XDG_STATE_HOME", ""), std::pair("HOME", ".local/state")}) {
    const char* root = std::getenv(variable);
    if (root == nullptr || *root != '/') continue;
    return std::filesystem::path(root) / folder / "tokendraw/chat_history";
  }
  return {};
}

// A path, or a comment in code, is a message though it starts with a slash.
ChatEntry entry_of(Line line) {
  const std::string word = line.text.substr(0, line.text.find_first_of(kBlanks));
  const auto is_letter = [](unsigned char c) {
    return std::isalpha(c) != 0 || c == '_' || c == '-' || c == '?';
  };
  if (!word.starts_with('/') || !std::ranges::all_of(word.substr(1), is_letter)) {
    return {"", std::move(line.text), line.too_long};
  }
  return {word, trimmed(line.text.substr(word.size()))};
}

// Quotes that pair up, as a docstring's do, neither open a block nor close it.
bool has_unpaired_quotes(std::string_view text) {
  bool is_odd = false;
  for (auto at = text.find(kQuotes); at != text.npos;
       at = text.find(kQuotes, at + kQuotes.size())) {
    is_odd = !is_odd;
  }
  return is_odd;
}

}  // namespace

EntryReader::EntryReader(bool stores_history, Completer completer) {
  std::FILE* screen = isatty(STDOUT_FILENO) != 0 ? stdout : stderr;
  if (isatty(STDIN_FILENO) != 0 && isatty(fileno(screen)) != 0) {
    editor_.emplace(screen, stores_history ? history_file() : "", std::move(completer));
  } else {
    pipe_.emplace("input", "-").wait_with([](int descriptor) {
      do {
        if (interrupted()) throw Interrupted();
      } while (!sleep_until_woken(descriptor));
    });
  }
}

std::optional<ChatEntry> EntryReader::next(const std::string& prompt) {
  while (true) {
    std::optional<ChatEntry> entry;
    if (std::optional<Line> line = next_line(prompt)) entry = entry_of(std::move(*line));
    if (entry && entry->text.starts_with(kQuotes) && has_unpaired_quotes(entry->text)) {
      read_block(*entry);
    }
    if (editor_ && dismiss_ctrl_c()) {
      print_aside("Ctrl-D or /exit leaves.\n", kDim);
      continue;
    }
    if (!entry || interrupted()) return std::nullopt;
    if (entry->command.empty() && trimmed(entry->text).empty() && !entry->is_too_long) continue;
    const bool has_both = !entry->command.empty() && !entry->text.empty();
    if (editor_) editor_->remember(entry->command + (has_both ? " " : "") + entry->text);
    return entry;
  }
}

std::optional<Line> EntryReader::next_line(const std::string& prompt) {
  if (editor_) {
    std::optional<std::string> text = editor_->read(prompt);
    return text ? std::optional(Line{.text = std::move(*text)}) : std::nullopt;
  }
  try {
    return pipe_->take_line();
  } catch (const Interrupted&) {
    return std::nullopt;
  }
}

// The end of the input closes a block too.
void EntryReader::read_block(ChatEntry& entry) {
  std::string& text = entry.text;
  text.erase(0, kQuotes.size());
  while (const std::optional<Line> line = next_line(". ")) {
    const bool closes = trimmed(line->text).ends_with(kQuotes) && has_unpaired_quotes(line->text);
    entry.is_too_long |= line->too_long || text.size() + line->text.size() > kMaxLineBytes;
    if (!entry.is_too_long) {
      text += '\n' + line->text.substr(0, closes ? line->text.rfind(kQuotes) : std::string::npos);
    }
    if (closes) break;
  }
  // Quotes on lines of their own add no lines to the text.
  if (text.starts_with('\n')) text.erase(0, 1);
  if (text.ends_with('\n')) text.pop_back();
}

}  // namespace tokendraw::cli
