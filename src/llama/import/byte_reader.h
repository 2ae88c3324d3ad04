// Takes the fields of a binary format (ZIP, pickle, protobuf) from the front of its bytes.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>

namespace tokendraw::llama {

// Throws std::runtime_error past the end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw std::runtime_error("it is cut short");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  // Unsigned and little-endian, of 1 to 8 bytes.
  std::uint64_t number(std::size_t size) {
    std::uint64_t value = 0;
    take(size).copy(reinterpret_cast<char*>(&value), size);
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace tokendraw::llama
