#include "chat/format/scanners.h"

#include <array>

#include "chat/format/answer_format.h"

namespace tokendraw::chat {
namespace {

bool is_ascii_digit(char byte) { return byte >= '0' && byte <= '9'; }

bool is_ascii_letter(char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }

bool is_json_number(std::string_view text, bool may_have_fraction) {
  const auto skip = [&](std::string_view bytes) {
    const bool is_there = !text.empty() && bytes.find(text[0]) != bytes.npos;
    if (is_there) text.remove_prefix(1);
    return is_there;
  };
  const auto skip_digits = [&] {
    const std::size_t size = text.size();
    while (skip("0123456789")) continue;
    return text.size() < size;
  };
  skip("-");
  if (!skip("0") && !skip_digits()) return false;
  if (!may_have_fraction) return text.empty();
  if (skip(".") && !skip_digits()) return false;
  if (skip("eE")) {
    skip("+-");
    if (!skip_digits()) return false;
  }
  return text.empty();
}

}  // namespace

Scan MarkerScanner::push(char byte) {
  if (in_index_ && is_ascii_digit(byte)) return Scan::more;
  if (rest_.empty()) return Scan::failed;
  in_index_ = rest_[0] == kIndexHole;
  const bool fits = in_index_             ? is_ascii_digit(byte)
                    : rest_[0] == kIdHole ? is_ascii_digit(byte) || is_ascii_letter(byte)
                                          : rest_[0] == byte;
  if (!fits) return Scan::failed;
  rest_.remove_prefix(1);
  return rest_.empty() ? Scan::done : Scan::more;
}

void TextFinder::push(char byte, std::string& passed) {
  if (held_ < wanted_.size() && wanted_[held_] == byte) {
    ++held_;
    return;
  }
  const std::string text = std::string(held()) + byte;
  std::size_t start = 1;
  while (!wanted_.starts_with(std::string_view(text).substr(start))) ++start;
  passed.append(text, 0, start);
  held_ = text.size() - start;
}

Scan JsonScanner::push(char byte) {
  if (in_string_) {
    in_string_ = escaped_ || byte != '"';
    escaped_ = !escaped_ && byte == '\\';
  } else if (byte == '{' || byte == '[') {
    ++depth_;
  } else if (depth_ == 0) {
    return Scan::failed;
  } else if (byte == '}' || byte == ']') {
    if (--depth_ == 0) return Scan::done;
  } else {
    in_string_ = byte == '"';
  }
  return Scan::more;
}

Scan QuotedJsonReader::push(char byte, std::string& json) {
  if (!expected_.empty()) {
    if (byte != expected_[0]) return Scan::failed;
    expected_.remove_prefix(1);
  } else if (place_ == Place::string) {
    std::string passed;
    string_end_.push(byte, passed);
    for (const char next : passed) append_escaped(next, json);
    if (!string_end_.found()) return Scan::more;
    json += '"';
    place_ = Place::value;
  } else if (place_ == Place::value || (place_ == Place::before_key && byte == '}')) {
    return push_value(byte, json);
  } else {
    if (place_ == Place::before_key) json += '"';
    place_ = byte == ':' ? Place::value : Place::key;
    byte == ':' ? void(json += "\":") : append_escaped(byte, json);
  }
  return Scan::more;
}

Scan QuotedJsonReader::push_value(char byte, std::string& json) {
  if (brackets_.empty() && byte != '{') return Scan::failed;
  if (byte == quote_[0]) {
    json += '"';
    expected_ = quote_.substr(1);
    string_end_ = TextFinder(quote_);
    place_ = Place::string;
    return Scan::more;
  }
  if (byte == 'N') {
    json += "null";
    expected_ = "one";
    return Scan::more;
  }
  json += byte;
  if (byte == '{' || byte == '[') brackets_ += byte;
  if (byte == '}' || byte == ']') brackets_.pop_back();
  const bool is_before_key = (byte == '{' || byte == ',') && brackets_.back() == '{';
  place_ = is_before_key ? Place::before_key : Place::value;
  return brackets_.empty() ? Scan::done : Scan::more;
}

void ScalarReader::push(char byte, std::string& json) {
  if (is_string_) return append_escaped(byte, json);
  undecided_ += byte;
  is_numeric_ = is_numeric_ && (types_ & kIntegerValue) != 0 &&
                (is_ascii_digit(byte) || std::string_view("+-.eE").find(byte) != std::string::npos);
  if (!is_numeric_ && word(false).empty()) open_string(json);
}

void ScalarReader::finish(std::string& json) {
  if (!is_string_) {
    const bool is_whole = (types_ & (kNumberValue | kStringValue)) == kStringValue;
    const bool is_number = is_numeric_ && is_json_number(undecided_, !is_whole);
    const std::string_view value = is_number ? undecided_ : word(true);
    json += value;
    if (!value.empty()) return;
    open_string(json);
  }
  json += '"';
}

// JSON's spelling of an allowed word that the text is, or may become. Empty if there is none.
std::string_view ScalarReader::word(bool is_whole) const {
  struct Word {
    ValueTypes type;
    std::string_view json, python;
  };
  static constexpr std::array<Word, 3> kWords{{{kNullValue, "null", "None"},
                                               {kBooleanValue, "true", "True"},
                                               {kBooleanValue, "false", "False"}}};
  const auto fits = [&](std::string_view spelling) {
    return is_whole ? spelling == undecided_ : spelling.starts_with(undecided_);
  };
  for (const auto& [type, json, python] : kWords) {
    if ((types_ & type) != 0 && (fits(json) || (python_words_ && fits(python)))) return json;
  }
  return {};
}

void ScalarReader::open_string(std::string& json) {
  is_string_ = true;
  json += '"';
  for (const char byte : undecided_) append_escaped(byte, json);
}

void append_escaped(char byte, std::string& json) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  if (const std::size_t index = kEscaped.find(byte); index != kEscaped.npos) {
    json += {'\\', "\"\\bfnrt"[index]};
  } else if (static_cast<unsigned char>(byte) < ' ') {
    json += {'\\', 'u', '0', '0', "01"[byte / 16], "0123456789abcdef"[byte % 16]};
  } else {
    json += byte;
  }
}

}  // namespace tokendraw::chat
