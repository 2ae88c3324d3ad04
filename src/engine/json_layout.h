// Follows JSON as it is written, to tell which whitespace its writer would put next. It skips
// what is outside all brackets, such as the prose around a tool call.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tokendraw::engine {

class JsonLayout {
 public:
  // What the text ends with, whitespace aside. A number has more than one digit.
  enum class Place { outside, opening, comma, colon, string, digit, number, value };

  struct Gap {
    std::string text;
    bool is_habit = false;  // The writer has shown it; otherwise it is only the usual one.
  };

  void append(std::string_view text);

  Place place() const { return place_; }

  // The rest of the whitespace after an opening bracket, a comma or a colon.
  Gap gap() const;

  // The same before the closing bracket, and that bracket. Empty outside all brackets.
  std::string closing() const;

 private:
  void append(char byte);
  void learn_gap();
  std::string line_break(std::size_t depth) const;
  std::string rest_of(const std::string& whitespace) const;

  Place place_ = Place::outside;
  bool escaped_ = false;
  std::string closers_;  // Of the open brackets, the innermost last.
  std::string pending_;  // The whitespace since `place_`.

  std::optional<bool> breaks_objects_;  // Whether members have a line each,
  std::optional<bool> breaks_arrays_;   // and items.
  std::string indent_ = "  ";
  std::optional<std::string> after_comma_;  // Within a line.
  std::optional<std::string> after_colon_;
};

}  // namespace tokendraw::engine
