// Reads JSON beside the automaton, and refuses an item or a key that its array or object already
// has. No grammar can, since it would need a state for each text.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

namespace tokendraw::guide {

// Values are compared without whitespace or a fraction's last zeros, and with keys in order. The
// grammar must see to the rest: one spelling for each string, and no exponent or negative zero.
class DistinctValues {
 public:
  // `opens` says that the character is the bracket of a container whose values must differ. Returns
  // false if it ends a value that is not new.
  bool read(char32_t character, bool opens) {
    return (containers_.empty() && !opens) || read_within(character, opens);
  }

  // Whether a value that has begun, or must come next, could still turn out to be an earlier one.
  bool may_repeat() const;

  bool is_in_string() const { return place_ == Place::string || place_ == Place::escape; }

  bool operator==(const DistinctValues&) const = default;

  // Makes copies cheap again, after a value has ended.
  void settle();

 private:
  enum class Place { between, string, escape, word, fraction };

  struct Container {
    std::size_t depth;
    bool is_reading = true;  // False from a value's end to the next comma.
    std::string value;
    std::shared_ptr<const std::set<std::string>> earlier;
    std::vector<std::string> latest;  // Earlier too, but not yet in the shared set.

    bool operator==(const Container& other) const;
    bool has_value_starting(const std::string& text) const;
    bool add(const std::string& text);
  };

  bool read_within(char32_t character, bool opens);
  bool read_punctuation(char32_t character, bool opens);
  void record(std::string_view text);
  bool end_value();

  std::vector<Container> containers_;  // The open ones whose values must differ.
  std::size_t depth_ = 0;
  Place place_ = Place::between;
  std::string zeros_;  // The point and the zeros of a number, until another digit makes them count.
};

}  // namespace tokendraw::guide
