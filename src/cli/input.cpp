#include "cli/input.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <utility>

#include "cli/text_reader.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {

std::string read_text(const std::string& field, const std::string& path) {
  TextReader reader(field, path);
  std::string text;
  while (const std::optional<Line> line = reader.take_line()) {
    if (line->too_long || text.size() + line->text.size() > kMaxLineBytes) {
      throw InvalidRequest(field, reader.name() + " is larger than " + kMaxLineSize);
    }
    text += line->text + '\n';
  }
  if (!text.empty()) text.pop_back();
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
