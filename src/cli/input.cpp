#include "cli/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <utility>

#include "text/utf8.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {

LineReader::LineReader(std::string field, std::string path)
    : field_(std::move(field)), name_(std::move(path)) {
  descriptor_ = name_ == "-" ? dup(STDIN_FILENO) : open(name_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) refuse(std::strerror(errno));
  if (name_ == "-") name_ = "stdin";
  struct stat status{};
  fstat(descriptor_, &status);
  if (S_ISREG(status.st_mode)) size_ = status.st_size;
  if (S_ISDIR(status.st_mode)) {
    close(descriptor_);
    refuse("it is a folder");
  }
}

LineReader::~LineReader() { close(descriptor_); }

void LineReader::refuse(const std::string& problem) const {
  throw InvalidRequest(field_, "cannot read " + name_ + ": " + problem);
}

void LineReader::read_more() {
  buffer_.resize(1 << 16);
  const ssize_t count = read(descriptor_, buffer_.data(), buffer_.size());
  if (count < 0) refuse(std::strerror(errno));
  buffer_.resize(count);
  start_ = 0;
  bytes_read_ += count;
  at_end_ = count == 0;
  const bool last_line_is_open = at_end_ && (!line_.text.empty() || line_.too_long);
  if (last_line_is_open) buffer_ = "\n";
}

std::optional<Line> LineReader::take() {
  if (start_ < buffer_.size() && std::exchange(after_carriage_return_, false) &&
      buffer_[start_] == '\n') {
    ++start_;
  }
  const std::size_t end = std::min(buffer_.find_first_of("\r\n", start_), buffer_.size());
  line_.too_long |= line_.text.size() + (end - start_) > kMaxLineBytes;
  line_.text.append(buffer_, start_, end - start_);
  if (line_.too_long) line_.text.clear();
  start_ = end;
  if (end == buffer_.size()) return std::nullopt;

  after_carriage_return_ = buffer_[start_++] == '\r';
  line_.end_offset = bytes_read_ - (buffer_.size() - start_);
  // Files that were joined have a mark at the start of each.
  line_.text.erase(0, line_.text.size() - without_bom(line_.text).size());
  const bool is_utf16 = line_.text.starts_with("\xff\xfe") || line_.text.starts_with("\xfe\xff");
  if (line_.number == 1 && (is_utf16 || line_.text.find('\0') != std::string::npos)) {
    refuse("it is not UTF-8 text; if it is UTF-16, save it as UTF-8");
  }
  return std::exchange(line_, {.number = line_.number + 1});
}

std::string read_text(const std::string& field, const std::string& path) {
  LineReader reader(field, path);
  std::string text;
  while (!reader.exhausted()) {
    const std::optional<Line> line = reader.take();
    if (line) {
      text += (line->number == 1 ? "" : "\n") + line->text;
    } else {
      reader.read_more();
    }
    if (reader.bytes_read() > kMaxLineBytes) {
      throw InvalidRequest(field, reader.name() + " is larger than 16 MiB");
    }
  }
  return text;
}

Image read_image(const std::string& path, std::size_t max_bytes) try {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (bytes.size() <= max_bytes && file.read(block.data(), block.size()).gcount() > 0) {
    bytes.append(block.data(), file.gcount());
  }
  if (bytes.size() > max_bytes) throw InvalidRequest("image", "is larger than max_image_bytes");
  if (!file.eof())
    throw InvalidRequest("image", std::string("cannot be read: ") + std::strerror(errno));
  return Image::from_encoded(std::move(bytes));
} catch (const InvalidRequest& error) {
  throw InvalidRequest("image", path + " " + error.problem());
}

std::string text_or_file(const std::string& field, const std::string& value,
                         std::string_view sign_of_text) {
  return value.find(sign_of_text) != value.npos ? value : read_text(field, value);
}

}  // namespace tokendraw::cli
