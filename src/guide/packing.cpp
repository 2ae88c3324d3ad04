#include "guide/packing.h"

namespace tokendraw::guide {
namespace {

template <class T>
void write_array(const std::vector<T>& array, std::string& bytes) {
  const std::size_t size = array.size() * sizeof(T);
  bytes.append(reinterpret_cast<const char*>(&size), sizeof size);
  bytes.append(reinterpret_cast<const char*>(array.data()), size);
}

template <class T>
void read_array_bytes(std::vector<T>& array, std::string_view& bytes) {
  std::size_t size = 0;
  bytes.copy(reinterpret_cast<char*>(&size), sizeof size);
  array.resize(size / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(array.data()), size, sizeof size);
  bytes = bytes.substr(sizeof size + size);
}

}  // namespace

Message pack(const TokenTexts& tokens) {
  Message message = tokens.pieces;
  write_array(tokens.special, message.emplace_back());
  return message;
}

TokenTexts unpack_tokens(Message message) {
  TokenTexts tokens;
  std::string_view special = message.back();
  read_array_bytes(tokens.special, special);
  message.pop_back();
  tokens.pieces = std::move(message);
  return tokens;
}

std::string pack(const Grammar& grammar) {
  std::string bytes;
  Grammar::for_each_array(grammar, [&](const auto& array) { write_array(array, bytes); });
  return bytes;
}

Grammar unpack_grammar(std::string_view bytes) {
  Grammar grammar;
  Grammar::for_each_array(grammar, [&](auto& array) { read_array_bytes(array, bytes); });
  return grammar;
}

}  // namespace tokendraw::guide
