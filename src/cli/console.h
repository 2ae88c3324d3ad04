// Results go to stdout, and all else to stderr. On a terminal, control characters are shown rather
// than obeyed. Call these from one thread.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace tokendraw::cli {

// Whoever read stdout has left, as `head` does.
class OutputClosed : public std::exception {};

// Sends the libraries' log to stderr, and turns SIGPIPE into failed writes.
void start_console();

// Leaves only errors on stderr.
void set_quiet();
bool is_quiet();

// Escapes the C0 and C1 controls but newline and tab, as JSON would, so that JSON stays valid.
std::string defuse(std::string_view text);

// Whether a descriptor is a terminal that is not dumb, and whether NO_COLOR then leaves it colours.
bool obeys_escapes(int descriptor);
bool has_colours(int descriptor);

// A style is the parameters of an SGR escape sequence. It is dropped where there are no colours.
inline constexpr std::string_view kDim = "2";

// Writes to stdout at once. Throws OutputClosed or std::system_error.
void print(std::string_view text, std::string_view style = "");

// Writes to stderr, with nothing added.
void print_aside(std::string_view text, std::string_view style = "");

void report_error(std::string_view message);
void note(std::string_view message);

// A bar on a terminal, otherwise a line at a task's start and for each further 5%, but no sooner
// than a few seconds after the last. A total of 0 is unknown.
void show_progress(std::string_view task, std::uint64_t done, std::uint64_t total,
                   std::string_view amount);
void show_bytes_progress(std::string_view task, std::uint64_t done, std::uint64_t total);
void clear_progress();

}  // namespace tokendraw::cli
