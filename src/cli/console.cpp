#include "cli/console.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace tokendraw::cli {
namespace {

using namespace std::chrono_literals;

struct ProgressState {
  std::string task;
  std::chrono::steady_clock::time_point shown;
  bool bar_on_screen = false;
  std::uint64_t done = 0;  // At the last line in a pipe.
  std::string figures;
};

ProgressState progress_state;
bool quiet_is_set = false;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Each write ends its own style, so none is left on if the program is killed.
std::string styled(std::string_view text, std::string_view style, int descriptor) {
  if (style.empty() || !has_colours(descriptor)) return defuse(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", style, defuse(text));
}

void write_stderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void draw_bar(std::string_view task, double fraction, const std::string& figures) {
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  constexpr int kCells = 20;
  std::string bar(static_cast<std::size_t>(fraction * kCells), '#');
  bar.resize(kCells, '-');
  const std::string tail = " [" + bar + "] " + figures;
  // A line that wraps could not be erased.
  const std::size_t width = window.ws_col > 0 ? window.ws_col - 1 : 79;
  const std::size_t room = width - std::min(width, tail.size());
  std::string line = defuse(task);
  if (line.size() > room) {
    line = room > 15 ? line.substr(0, 12) + "..." + line.substr(line.size() - (room - 15)) : "";
  }
  write_stderr("\r" + (line + tail).substr(0, width) + "\x1b[K");
  progress_state.bar_on_screen = true;
}

}  // namespace

void start_console() {
  std::signal(SIGPIPE, SIG_IGN);
  spdlog::set_default_logger(spdlog::stderr_logger_mt("tokendraw"));
  // A message replaces the progress bar, which is drawn again below it.
  const std::string erase_line = isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "";
  spdlog::set_pattern(erase_line + "tokendraw: %l: %v");
}

void set_quiet() {
  quiet_is_set = true;
  spdlog::set_level(spdlog::level::err);
}

bool is_quiet() { return quiet_is_set; }

std::string defuse(std::string_view text) {
  std::string safe;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
    const bool is_c1 = byte(i) == 0xc2 && i + 1 < text.size() && (byte(i + 1) & 0xe0) == 0x80;
    if (is_c1) ++i;
    if (is_c1 || byte(i) == 0x7f || (byte(i) < ' ' && text[i] != '\n' && text[i] != '\t')) {
      safe += fmt::format("\\u{:04x}", byte(i));
    } else {
      safe += text[i];
    }
  }
  return safe;
}

bool obeys_escapes(int descriptor) { return isatty(descriptor) != 0 && variable("TERM") != "dumb"; }

bool has_colours(int descriptor) {
  return obeys_escapes(descriptor) && variable("NO_COLOR").empty();
}

void print(std::string_view text, std::string_view style) {
  static const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  std::string safe;
  if (is_terminal) {
    clear_progress();
    text = safe = styled(text, style, STDOUT_FILENO);
  }
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return;
  }
  const int error = errno;
  clear_progress();
  if (error == EPIPE) throw OutputClosed();
  throw std::system_error(error, std::generic_category(), "cannot write the output");
}

void print_aside(std::string_view text, std::string_view style) {
  clear_progress();
  if (!is_quiet()) write_stderr(styled(text, style, STDERR_FILENO));
}

void report_error(std::string_view message) {
  clear_progress();
  write_stderr("tokendraw: error: " + defuse(message) + '\n');
}

void note(std::string_view message) {
  clear_progress();
  if (!is_quiet()) write_stderr("tokendraw: " + defuse(message) + '\n');
}

void show_progress(std::string_view task, std::uint64_t done, std::uint64_t total,
                   std::string_view amount) {
  if (is_quiet()) return;
  static const bool is_terminal = isatty(STDERR_FILENO) != 0;
  const auto now = std::chrono::steady_clock::now();
  const bool is_due = now - progress_state.shown >= (is_terminal ? 100ms : 5s);
  const bool was_erased = is_terminal && !progress_state.bar_on_screen;
  const bool is_same_task = task == progress_state.task;
  if (is_same_task && !is_due && !was_erased) return;
  const double fraction = total == 0 ? 0 : std::min(1.0, static_cast<double>(done) / total);
  const std::string figures =
      total == 0 ? std::string(amount) : fmt::format("{:.0f}%, {}", 100 * fraction, amount);
  // A log keeps every line, so each must bring news.
  const bool has_moved =
      figures != progress_state.figures && (total == 0 || done >= progress_state.done + total / 20);
  if (is_same_task && !is_terminal && !has_moved) return;
  progress_state = {std::string(task), now, progress_state.bar_on_screen, done, figures};
  if (is_terminal) {
    draw_bar(task, fraction, figures);
  } else {
    note(std::string(task) + ": " + figures);
  }
}

void show_bytes_progress(std::string_view task, std::uint64_t done, std::uint64_t total) {
  const bool is_small = total < 1'000'000;
  const double unit = is_small ? 1e3 : 1e6;
  show_progress(
      task, done, total,
      fmt::format("{:.1f} of {:.1f} {}B", done / unit, total / unit, is_small ? 'k' : 'M'));
}

void clear_progress() {
  if (progress_state.bar_on_screen) write_stderr("\r\x1b[K");
  progress_state.bar_on_screen = false;
}

}  // namespace tokendraw::cli
