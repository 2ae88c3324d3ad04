// A file, or stdin for "-", as UTF-8 text in which every line ends with LF, the last one too.
// It reads only as far as it is asked to, so a pipe gets each answer before it sends more.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tokendraw::cli {

inline constexpr std::size_t kMaxLineBytes = std::size_t{16} << 20;
inline const std::string kMaxLineSize = std::to_string(kMaxLineBytes >> 20) + " MiB";

struct Line {
  std::string text;  // Without its end; empty if it is too long.
  bool too_long = false;
};

// Without the blanks and line ends around it.
std::string trimmed(std::string_view text);

// Every method that reads throws InvalidRequest(field) if the file cannot be read.
class TextReader {
 public:
  static constexpr int kEnd = -1;

  // Without an `encoding` the file is UTF-8, or UTF-16 if its byte order mark says so. UTF-8 passes
  // unchecked, so that a caller can refuse one line and keep the rest.
  TextReader(std::string field, std::string path, const std::string& encoding = "");
  TextReader(const TextReader&) = delete;
  TextReader& operator=(const TextReader&) = delete;
  ~TextReader();

  // What has been read and not yet skipped. Reading more makes the view invalid.
  std::string_view buffered() const { return std::string_view(text_).substr(start_); }

  // Adds to buffered(). Returns false once there is no more.
  bool read_more();

  // The byte that far into buffered(), or kEnd.
  int peek(std::size_t ahead = 0);

  // The place of the first LF from `ahead` on. Nothing at the end, or past kMaxLineBytes.
  std::optional<std::size_t> find_line_end(std::size_t ahead = 0);

  // Skips the next line and returns it, without a byte order mark. Nothing at the end.
  std::optional<Line> take_line();

  void skip(std::size_t bytes);
  void skip_line();  // Of any length.

  // Skips a byte order mark. Files that were joined have one at the start of each.
  void skip_mark();

  // Skips to the start of the next line that is not blank. Returns false if there is none.
  bool skip_blank_lines();

  // `wait` is called before each read, and returns once the descriptor has something.
  void wait_with(std::function<void(int descriptor)> wait) { wait_ = std::move(wait); }

  [[noreturn]] void refuse(const std::string& problem) const;

  const std::string& name() const { return name_; }
  std::size_t line() const { return line_; }  // Of the next byte, from 1.
  int descriptor() const { return descriptor_; }
  std::uint64_t size() const { return size_; }  // 0 for a pipe.
  std::uint64_t offset() const;                 // About how many of the file's bytes are skipped.

 private:
  void decode_as(const std::string& encoding);
  std::string decode();
  void append(std::string_view text);

  std::string field_;
  std::string name_;
  int descriptor_ = -1;
  std::function<void(int)> wait_;
  std::unique_ptr<void, int (*)(void*)> converter_;
  std::string encoding_;
  std::string undecoded_;
  std::string text_;
  std::size_t start_ = 0;
  std::size_t line_ = 1;
  std::uint64_t size_ = 0;
  std::uint64_t bytes_read_ = 0;
  std::uint64_t bytes_decoded_ = 0;
  char last_ = '\n';  // As the file has it.
  bool at_end_ = false;
};

}  // namespace tokendraw::cli
