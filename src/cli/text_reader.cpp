#include "cli/text_reader.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "tokendraw/error.h"

namespace tokendraw::cli {

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(" \t\n") + 1));
}

TextReader::TextReader(std::string field, std::string path, const std::string& encoding)
    : field_(std::move(field)), name_(std::move(path)), converter_(nullptr, iconv_close) {
  if (!encoding.empty()) decode_as(encoding);
  descriptor_ = name_ == "-" ? dup(STDIN_FILENO) : open(name_.c_str(), O_RDONLY | O_CLOEXEC);
  if (name_ == "-") name_ = "stdin";
  if (descriptor_ < 0) refuse(std::strerror(errno));
  struct stat status{};
  fstat(descriptor_, &status);
  if (S_ISREG(status.st_mode)) size_ = status.st_size;
  if (S_ISDIR(status.st_mode)) {
    close(descriptor_);
    refuse("it is a folder");
  }
}

TextReader::~TextReader() { close(descriptor_); }

void TextReader::refuse(const std::string& problem) const {
  throw InvalidRequest(field_, "cannot read " + name_ + ": " + problem);
}

void TextReader::decode_as(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    refuse(encoding + " is not an encoding that `iconv --list` names");
  }
  converter_.reset(converter);
  encoding_ = encoding;
}

// Leaves in undecoded_ a character whose end has not come yet.
std::string TextReader::decode() {
  if (!converter_) return std::exchange(undecoded_, {});
  std::string text(4 * undecoded_.size(), '\0');
  char* from = undecoded_.data();
  char* to = text.data();
  std::size_t left = undecoded_.size();
  std::size_t room = text.size();
  const bool stopped = iconv(converter_.get(), &from, &left, &to, &room) == SIZE_MAX;
  text.resize(text.size() - room);
  if (stopped && (errno == EILSEQ || at_end_)) {
    append(text);
    const std::size_t line = line_ + std::ranges::count(buffered(), '\n');
    refuse("line " + std::to_string(line) + " is not valid " + encoding_);
  }
  undecoded_.erase(0, undecoded_.size() - left);
  return text;
}

void TextReader::append(std::string_view text) {
  for (const char byte : text) {
    if (byte != '\n' || last_ != '\r') text_ += byte == '\r' ? '\n' : byte;
    last_ = byte;
  }
  bytes_decoded_ += text.size();
}

bool TextReader::read_more() {
  if (at_end_) return false;
  if (wait_) wait_(descriptor_);
  text_.erase(0, std::exchange(start_, 0));
  // Doubling keeps the time linear for a caller that scans a long record again after each read.
  const std::size_t most = std::max(text_.size(), std::size_t{1} << 16);
  const std::size_t kept = undecoded_.size();
  undecoded_.resize(kept + most);
  const ssize_t count = read(descriptor_, undecoded_.data() + kept, most);
  if (count < 0) refuse(std::strerror(errno));
  undecoded_.resize(kept + count);
  bytes_read_ += count;
  at_end_ = count == 0;

  const bool is_start = bytes_decoded_ == 0;
  if (is_start && !converter_) {
    if (undecoded_ == "\xff" || undecoded_ == "\xfe") {
      if (!at_end_) return true;
    } else if (undecoded_.starts_with("\xff\xfe") || undecoded_.starts_with("\xfe\xff")) {
      decode_as("UTF-16");
    }
  }
  const std::string text = decode();
  if (is_start && text.find('\0') < text.find_first_of("\r\n")) {
    refuse("it is not text; save it as UTF-8, and a spreadsheet as CSV");
  }
  append(text);
  if (at_end_ && last_ != '\n' && last_ != '\r') append("\n");
  return true;
}

int TextReader::peek(std::size_t ahead) {
  while (start_ + ahead >= text_.size()) {
    if (!read_more()) return kEnd;
  }
  return static_cast<unsigned char>(text_[start_ + ahead]);
}

std::optional<std::size_t> TextReader::find_line_end(std::size_t ahead) {
  while (ahead <= kMaxLineBytes && peek(ahead) != kEnd) {
    const std::size_t end = buffered().find('\n', ahead);
    if (end <= kMaxLineBytes) return end;
    ahead = buffered().size();
  }
  return std::nullopt;
}

std::optional<Line> TextReader::take_line() {
  skip_mark();
  if (peek() == kEnd) return std::nullopt;
  const std::optional<std::size_t> end = find_line_end();
  Line line{std::string(buffered().substr(0, end.value_or(0))), !end};
  skip_line();
  return line;
}

void TextReader::skip(std::size_t bytes) {
  const std::string_view skipped = buffered().substr(0, bytes);
  line_ += std::ranges::count(skipped, '\n');
  start_ += skipped.size();
}

void TextReader::skip_line() {
  for (const std::size_t line = line_; line == line_ && peek() != kEnd;) {
    skip(std::min(buffered().find('\n'), buffered().size()) + 1);
  }
}

void TextReader::skip_mark() {
  if (peek() == 0xEF && peek(1) == 0xBB && peek(2) == 0xBF) skip(3);
}

bool TextReader::skip_blank_lines() {
  while (true) {
    skip_mark();
    std::size_t ahead = 0;
    while (ahead < kMaxLineBytes && (peek(ahead) == ' ' || peek(ahead) == '\t')) ++ahead;
    if (peek(ahead) != '\n') return peek(ahead) != kEnd;
    skip(ahead + 1);
  }
}

std::uint64_t TextReader::offset() const {
  if (bytes_decoded_ == 0) return 0;
  const double share = static_cast<double>(buffered().size()) / static_cast<double>(bytes_decoded_);
  return static_cast<std::uint64_t>((1 - share) * static_cast<double>(bytes_read_));
}

}  // namespace tokendraw::cli
