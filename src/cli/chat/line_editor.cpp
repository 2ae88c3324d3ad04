#include "cli/chat/line_editor.h"

#include <fcntl.h>
#include <histedit.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "cli/console.h"
#include "cli/input.h"
#include "cli/wakeup.h"
#include "text/utf8.h"

namespace tokendraw::cli {
namespace {

constexpr int kHistoryEntries = 1000;
constexpr std::size_t kMaxStoredEntryBytes = 16 << 10;  // The file is written anew for each entry.

// libedit's function for each key that it leaves unbound, and ours.
constexpr std::array<std::array<const char*, 2>, 11> kKeyBindings{{
    {"\\e[200~", "paste"},
    {"\\e\\r", "line-break"},
    {"\\e\\n", "line-break"},
    {"^I", "complete"},
    {"^R", "em-inc-search-prev"},
    {"^W", "ed-delete-prev-word"},
    {"\\e[1~", "ed-move-to-beg"},
    {"\\e[3~", "ed-delete-next-char"},
    {"\\e[4~", "ed-move-to-end"},
    {"\\e[1;5C", "em-next-word"},
    {"\\e[1;5D", "ed-prev-word"},
}};

using HistoryPtr = std::unique_ptr<History, decltype(&history_end)>;

HistoryPtr load_history(const std::filesystem::path& file) {
  HistoryPtr entries(history_init(), history_end);
  HistEvent event{};
  history(entries.get(), &event, H_SETSIZE, kHistoryEntries);
  history(entries.get(), &event, H_SETUNIQUE, 1);
  if (!file.empty()) history(entries.get(), &event, H_LOAD, file.c_str());
  return entries;
}

// Reads the file again under a lock, so that chats side by side keep each other's entries.
void store_entry(const std::filesystem::path& path, const std::string& entry) {
  std::filesystem::create_directories(path.parent_path());
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(descriptor < 0 ? nullptr
                                                                        : fdopen(descriptor, "w"));
  const auto check = [](bool is_done) {
    if (!is_done) throw std::system_error(errno, std::generic_category());
  };
  check(file != nullptr);
  if (!std::filesystem::is_regular_file(path)) return;  // A link to /dev/null asks for none.
  check(fchmod(descriptor, S_IRUSR | S_IWUSR) == 0 && flock(descriptor, LOCK_EX) == 0);
  const HistoryPtr entries = load_history(path);
  HistEvent event{};
  history(entries.get(), &event, H_ENTER, entry.c_str());
  check(history(entries.get(), &event, H_SAVE_FP, file.get()) >= 0 &&
        std::fflush(file.get()) == 0 && ftruncate(descriptor, std::ftell(file.get())) == 0);
}

std::atomic<bool> wants_to_suspend = false;

void on_suspend(int /*signal*/) {
  wants_to_suspend = true;
  wake();
}

}  // namespace

class LineEditor::Impl {
 public:
  Impl(std::FILE* screen, std::filesystem::path history_file, Completer completer)
      : screen_(screen), history_file_(std::move(history_file)), completer_(std::move(completer)) {
    // Models read UTF-8, whatever the user's locale is.
    std::setlocale(LC_CTYPE, "C.UTF-8");
    // An ncurses that came with the program knows only the folder that it was built for.
    setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo", /*replace=*/0);
    history_ = load_history(history_file_);
    editor_.reset(el_init("tokendraw", stdin, screen, stderr));
    if (!editor_) throw std::runtime_error("cannot start the line editor");
    EditLine* editor = editor_.get();
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_HIST, history, history_.get());
    el_set(editor, EL_PROMPT, +[](EditLine* from) { return of(from).prompt_.data(); });
    el_wset(editor, EL_GETCFN, +[](EditLine* from, wchar_t* key) { return of(from).get(*key); });
    el_set(editor, EL_ADDFN, "paste", "Insert pasted text", call<&Impl::paste>);
    el_set(editor, EL_ADDFN, "line-break", "Insert a line break", call<&Impl::line_break>);
    el_set(editor, EL_ADDFN, "complete", "Complete a command", call<&Impl::complete>);
    el_source(editor, nullptr);  // ~/.editrc may choose vi's keys, which would undo ours.
    for (const auto& [key, function] : kKeyBindings)
      el_set(editor, EL_BIND, key, function, nullptr);
  }

  std::optional<std::string> read(const std::string& prompt) {
    prompt_ = defuse(prompt);
    const auto usual_handler = std::signal(SIGTSTP, on_suspend);
    take_terminal(true);
    int count = 0;
    const char* line = el_gets(editor_.get(), &count);
    take_terminal(false);
    std::signal(SIGTSTP, usual_handler);
    if (line == nullptr || interrupted()) {
      keys_.clear();
      write(obeys_escapes(fileno(screen_)) ? "\n\x1b[J" : "\n");  // It may have had more lines.
      return std::nullopt;
    }
    const std::string_view text = line;
    return std::string(text.substr(0, text.size() - (text.ends_with('\n') ? 1 : 0)));
  }

  void remember(const std::string& entry) {
    HistEvent event{};
    history(history_.get(), &event, H_ENTER, entry.c_str());
    if (history_file_.empty() || entry.size() > kMaxStoredEntryBytes) return;
    try {
      store_entry(history_file_, entry);
    } catch (const std::system_error& error) {
      note("cannot store the history in " + history_file_.string() + ": " + error.code().message());
      history_file_.clear();
    }
  }

 private:
  static Impl& of(EditLine* editor) {
    void* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return *static_cast<Impl*>(self);
  }

  template <unsigned char (Impl::*Function)()>
  static unsigned char call(EditLine* editor, wint_t /*key*/) {
    return (of(editor).*Function)();
  }

  void write(const char* text) {
    std::fputs(text, screen_);
    std::fflush(screen_);
  }

  // While it is taken, keys come one by one, and the terminal brackets what is pasted.
  void take_terminal(bool takes) {
    el_set(editor_.get(), EL_PREP_TERM, takes ? 1 : 0);
    if (obeys_escapes(fileno(screen_))) write(takes ? "\x1b[?2004h" : "\x1b[?2004l");
  }

  void suspend() {
    take_terminal(false);
    std::signal(SIGTSTP, SIG_DFL);
    std::raise(SIGTSTP);
    std::signal(SIGTSTP, on_suspend);
    take_terminal(true);
    write("\r");
    el_set(editor_.get(), EL_REFRESH);
  }

  // In place of libedit's reader, which misses a signal that another thread takes. Returns 1, or 0
  // when there are no more keys.
  int get(wchar_t& key) {
    while (keys_.empty()) {
      if (interrupted()) return 0;
      if (wants_to_suspend.exchange(false)) suspend();
      if (!sleep_until_woken(STDIN_FILENO) || interrupted()) continue;
      std::array<char, 4096> bytes{};
      const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
      if (count <= 0) return 0;
      std::string text;
      decoder_.push({bytes.data(), static_cast<std::size_t>(count)}, text);
      for (std::string_view rest = text; !rest.empty();) {
        keys_.push_back(static_cast<wchar_t>(code_point(take_character(rest))));
      }
      el_resize(editor_.get());
    }
    key = keys_.front();
    keys_.pop_front();
    return 1;
  }

  // Nothing in a paste is a key: a line break does not send, and a tab does not complete.
  unsigned char paste() {
    constexpr std::wstring_view kEnd = L"\x1b[201~";
    std::wstring text;
    bool is_too_long = false;
    for (wchar_t key = 0, last = 0; !text.ends_with(kEnd); last = key) {
      if (get(key) == 0) return CC_EOF;
      if (key != L'\0' && (key != L'\n' || last != L'\r')) text += key == L'\r' ? L'\n' : key;
      if (text.size() <= kMaxLineBytes) continue;
      is_too_long = true;
      text.erase(0, text.size() - kEnd.size());
    }
    if (is_too_long) {
      write("\n");
      report_error("the paste is longer than " + kMaxLineSize);
      el_set(editor_.get(), EL_REFRESH);
      return CC_ERROR;
    }
    text.resize(text.size() - kEnd.size());
    el_winsertstr(editor_.get(), text.c_str());
    return CC_REFRESH;
  }

  unsigned char insert(const std::string& text) {
    return el_insertstr(editor_.get(), text.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
  }

  unsigned char line_break() { return insert("\n"); }

  unsigned char complete() {
    const LineInfo* line = el_line(editor_.get());
    const std::string typed(line->buffer, line->cursor);
    if (!typed.starts_with('/')) return insert("\t");
    const std::string word = typed.substr(typed.rfind(' ') + 1);
    std::vector<std::string> words = completer_(typed);
    std::erase_if(words, [&](const std::string& one) { return !one.starts_with(word); });
    if (words.empty()) return CC_ERROR;
    std::string shared = words.front() + ' ';
    for (const std::string& one : words) {
      shared.erase(std::ranges::mismatch(shared, one + ' ').in1, shared.end());
    }
    if (shared.size() > word.size()) return insert(shared.substr(word.size()));
    std::string list = "\n";
    for (const std::string& one : words) list += one + "  ";
    write((list + '\n').c_str());
    el_set(editor_.get(), EL_REFRESH);
    return CC_NORM;
  }

  std::FILE* screen_;
  std::filesystem::path history_file_;
  Completer completer_;
  HistoryPtr history_{nullptr, history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor_{nullptr, el_end};
  std::string prompt_;
  Utf8Decoder decoder_;
  std::deque<wchar_t> keys_;  // Read, and not yet given to libedit.
};

LineEditor::LineEditor(std::FILE* screen, std::filesystem::path history_file, Completer completer)
    : impl_(std::make_unique<Impl>(screen, std::move(history_file), std::move(completer))) {}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read(const std::string& prompt) {
  return impl_->read(prompt);
}

void LineEditor::remember(const std::string& entry) { impl_->remember(entry); }

}  // namespace tokendraw::cli
