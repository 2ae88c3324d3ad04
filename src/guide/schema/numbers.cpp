#include "guide/schema/numbers.h"

#include <algorithm>
#include <cmath>

#include "guide/grammar/regex.h"

namespace tokendraw::guide {
namespace {

// Enough for any 64-bit integer, and an end for a model that is stuck on digits.
constexpr std::int64_t kMaxDigits = 20;

// Its methods are about magnitudes: digits with no sign, exponent or needless leading zero.
class NumberLanguages {
 public:
  explicit NumberLanguages(Languages& languages) : languages_(languages) {}

  Language of(const Shape& shape, Spellings spellings) {
    // A decimal of over 15 digits may be read as another: as an integer, say, or one that is
    // barred.
    const bool may_round = spellings == Spellings::all && (shape.types & kNumber) == kNumber &&
                           !shape.step && std::ranges::none_of(shape.excluded, &Json::is_number);
    const std::optional lower = may_round ? closed(shape.lower, 1) : shape.lower;
    const std::optional upper = may_round ? closed(shape.upper, -1) : shape.upper;
    std::vector<Language> sides;
    for (const int sign : {1, -1}) {
      std::vector<Language> limits{syntax(shape, sign, may_round), within(lower, upper, sign)};
      if (sign < 0) limits.push_back(above("0", false));
      for (const Json* value : shape.excluded) {
        if (!value->is_number()) continue;
        const Bound point = read_bound(*value, false);
        limits.push_back(languages_.complement(within(point, point, sign)));
      }
      const Language magnitudes =
          languages_.unite({languages_.intersect(limits),
                            may_round ? scientific(lower, upper, sign) : Language::nothing});
      sides.push_back(languages_.concat(languages_.literal(sign < 0 ? "-" : ""), magnitudes));
    }
    return languages_.unite(sides);
  }

  Language regex(const std::string& pattern) {
    return compile_regex(languages_, pattern, Extent::whole, Interpretation::narrow);
  }

 private:
  // An exclusive bound as the next double, so that no decimal within it rounds to the bound itself.
  // Ours come near neither zero nor 2^52.
  static std::optional<Bound> closed(const std::optional<Bound>& bound, int inwards) {
    if (!bound || !bound->exclusive || bound->value == 0 || std::abs(bound->value) >= 0x1p52) {
      return bound;
    }
    return read_bound(std::nextafter(static_cast<double>(bound->value), inwards * 0x1p52), false);
  }

  // As in 2.5e-07, where the bounds hold all numbers of that sign of exponent.
  Language scientific(const std::optional<Bound>& lower, const std::optional<Bound>& upper,
                      int sign) {
    const std::optional<Bound>& near = sign > 0 ? lower : upper;
    const std::optional<Bound>& far = sign > 0 ? upper : lower;
    const bool small = (!near || sign * near->value <= 0) && (!far || sign * far->value > 0.1L);
    const bool large = (!near || sign * near->value < 1) && !far;
    return languages_.unite(
        {small ? regex(R"([1-9](\.\d{1,20})?[eE]-(0?[2-9]|[1-9]\d))") : Language::nothing,
         large ? regex(R"([1-9](\.\d{1,20})?[eE]\+?\d\d?)") : Language::nothing});
  }

  Language syntax(const Shape& shape, int sign, bool may_round) {
    const std::optional<Bound>& near = sign > 0 ? shape.lower : shape.upper;
    const std::optional<Bound>& far = sign > 0 ? shape.upper : shape.lower;
    std::int64_t digits = kMaxDigits;
    if (near && sign * near->value > 0) digits = std::max(digits, std::ssize(near->digits));
    // The bound says as much, but a count lets the search for a multiple give up early.
    if (far) digits = std::min(digits, std::ssize(far->digits));
    std::vector<Language> forms;
    const bool integers = (shape.types & kInteger) != 0;
    if (integers) forms.push_back(regex(R"(0|[1-9]\d{0,)" + std::to_string(digits - 1) + "}"));

    if (may_round) {
      forms.push_back(regex(R"((0|[1-9]\d{0,14})\.\d{1,20})"));
    } else if ((shape.types & kFraction) != 0 && (!shape.step || shape.step->places > 0)) {
      const std::string places = shape.step ? std::to_string(shape.step->places + 1) : "";
      // Decimals of up to 15 digits compare as doubles just as they do exactly.
      forms.push_back(languages_.intersect(
          {regex(R"((0|[1-9]\d*)\.\d{1,)" + places + "}"), languages_.lengths(0, 16),
           integers ? Language::anything : regex(R"(\d*\.0*[1-9]\d*)")}));
    }
    return languages_.intersect(
        {languages_.unite(forms),
         shape.step ? languages_.multiples_of(shape.step->units, shape.step->places)
                    : Language::anything});
  }

  // The magnitudes m for which sign * m lies between the bounds.
  Language within(const std::optional<Bound>& lower, const std::optional<Bound>& upper, int sign) {
    const std::optional<Bound>& near = sign > 0 ? lower : upper;
    const std::optional<Bound>& far = sign > 0 ? upper : lower;
    if (far && sign * far->value < 0) return Language::nothing;
    return languages_.intersect(
        {near && sign * near->value >= 0 ? above(near->digits, !near->exclusive)
                                         : Language::anything,
         far ? languages_.complement(above(far->digits, far->exclusive)) : Language::anything});
  }

  Language above(const std::string& limit, bool or_equal) {
    const auto size = std::ssize(limit);
    const auto point = std::min<std::int64_t>(std::ranges::find(limit, '.') - limit.begin(), size);
    const auto digits_then_anything = [&](std::int64_t count) {
      return languages_.concat(languages_.repeat(regex(R"(\d)"), count, count), Language::anything);
    };
    // From the last character back: it is equal and the rest decides, or it is greater.
    Language rest = or_equal ? Language::anything : regex(R"(\.?0*[1-9]\d*)");
    for (std::int64_t i = size - 1; i >= 0; --i) {
      rest = languages_.concat(languages_.literal(limit.substr(i, 1)), rest);
      if (limit[i] == '.' || limit[i] == '9') continue;
      const Language greater = languages_.chars({{limit[i] + 1, '9'}});
      rest = languages_.unite(
          {rest, languages_.concat(
                     greater, digits_then_anything(std::max<std::int64_t>(point - i - 1, 0)))});
    }
    return languages_.unite({rest, digits_then_anything(point + 1)});
  }

  Languages& languages_;
};

}  // namespace

Language number_language(Languages& languages, const Shape& shape, Spellings spellings) {
  NumberLanguages numbers(languages);
  const bool is_free = spellings == Spellings::all && (shape.types & kNumber) == kNumber &&
                       !shape.lower && !shape.upper && !shape.step &&
                       std::ranges::none_of(shape.excluded, &Json::is_number);
  if (is_free) return numbers.regex(R"(-?(0|[1-9]\d{0,19})(\.\d{1,20})?([eE][+-]?\d\d?)?)");
  return numbers.of(shape, spellings);
}

Language shortest_numbers(Languages& languages, const Shape& shape) {
  NumberLanguages numbers(languages);
  return languages.intersect(
      {numbers.of(shape, Spellings::one), numbers.regex(R"(-?\d+(\.\d*[1-9])?)")});
}

}  // namespace tokendraw::guide
