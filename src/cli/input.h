#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tokendraw/image.h"

namespace tokendraw::cli {

inline constexpr std::size_t kMaxLineBytes = std::size_t{16} << 20;

struct Line {
  std::size_t number = 0;  // From 1.
  std::string text;        // Without its line end; empty if it is too long.
  bool too_long = false;
  std::uint64_t end_offset = 0;
};

// The lines of a UTF-8 file, or of stdin for "-", without a byte order mark. LF, CRLF and CR all
// end a line. Throws InvalidRequest(field) if the file cannot be read.
class LineReader {
 public:
  LineReader(std::string field, std::string path);
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  ~LineReader();

  // The next line, if all of it has been read.
  std::optional<Line> take();

  // Reads once, when take() has given nothing. It blocks only if descriptor() has nothing to read.
  void read_more();

  bool exhausted() const { return at_end_ && start_ == buffer_.size(); }
  int descriptor() const { return descriptor_; }
  std::uint64_t size() const { return size_; }  // 0 for a pipe.
  std::uint64_t bytes_read() const { return bytes_read_; }
  const std::string& name() const { return name_; }

 private:
  [[noreturn]] void refuse(const std::string& problem) const;

  std::string field_;
  std::string name_;
  int descriptor_;
  std::uint64_t size_ = 0;
  std::uint64_t bytes_read_ = 0;
  std::string buffer_;
  std::size_t start_ = 0;  // Of what take() has not seen.
  Line line_{.number = 1};
  bool after_carriage_return_ = false;
  bool at_end_ = false;
};

// A whole file of up to kMaxLineBytes, with LF between its lines and none after the last.
std::string read_text(const std::string& field, const std::string& path);

// The header of a file of up to `max_bytes`. Throws InvalidRequest("image").
Image read_image(const std::string& path, std::size_t max_bytes);

// For a FILE|TEXT flag: the value itself if it holds `sign_of_text`, else the file that it names.
std::string text_or_file(const std::string& field, const std::string& value,
                         std::string_view sign_of_text);

}  // namespace tokendraw::cli
