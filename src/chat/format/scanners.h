// Small readers that take a text one byte at a time, so that no split of it can matter.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/format/argument_types.h"

namespace tokendraw::chat {

enum class Scan : std::uint8_t { more, done, failed };

// Reads a text of a CallSyntax, holes and all. The marker must outlive it.
class MarkerScanner {
 public:
  explicit MarkerScanner(std::string_view marker) : rest_(marker) {}
  Scan push(char byte);

 private:
  std::string_view rest_;
  bool in_index_ = false;
};

// Looks for a text that must outlive it, and holds back only what may be its start.
class TextFinder {
 public:
  explicit TextFinder(std::string_view wanted = {}) : wanted_(wanted) {}

  // Appends to `passed` the bytes that are not part of it. An empty text is never found.
  void push(char byte, std::string& passed);
  bool found() const { return !wanted_.empty() && held_ == wanted_.size(); }
  std::string_view held() const { return wanted_.substr(0, held_); }

 private:
  std::string_view wanted_;
  std::size_t held_ = 0;
};

// Finds the end of a JSON object or array. The guide sees to the rest of its syntax.
class JsonScanner {
 public:
  Scan push(char byte);

 private:
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

// Turns an object in the form of AnswerFormat::quote into JSON. The quote must outlive it.
class QuotedJsonReader {
 public:
  explicit QuotedJsonReader(std::string_view quote = {}) : quote_(quote) {}

  // Appends to `json`.
  Scan push(char byte, std::string& json);

 private:
  enum class Place : std::uint8_t { value, before_key, key, string };

  Scan push_value(char byte, std::string& json);

  std::string_view quote_;
  Place place_ = Place::value;
  std::string brackets_;       // Those that are open.
  std::string_view expected_;  // The rest of a quote, or of None.
  TextFinder string_end_;
};

// Turns the unquoted text of a tagged value into JSON: a word or a number if `types` allows that
// one, and otherwise a string.
class ScalarReader {
 public:
  explicit ScalarReader(ValueTypes types = kStringValue, bool python_words = false)
      : types_(types), python_words_(python_words) {}

  // Each appends to `json`.
  void push(char byte, std::string& json);
  void finish(std::string& json);

 private:
  std::string_view word(bool is_whole) const;
  void open_string(std::string& json);

  ValueTypes types_;
  bool python_words_;
  std::string undecided_;
  bool is_numeric_ = true;
  bool is_string_ = false;
};

// As it stands inside a JSON string.
void append_escaped(char byte, std::string& json);

}  // namespace tokendraw::chat
