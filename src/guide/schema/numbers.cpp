#include "guide/schema/numbers.h"

#include <algorithm>

#include "guide/grammar/regex.h"

namespace tokendraw::guide {
namespace {

// Enough for any 64-bit integer, and an end for a model that is stuck on digits.
constexpr std::int64_t kMaxDigits = 20;

// Its methods are about magnitudes: digits with no sign, exponent or needless leading zero.
class NumberLanguages {
 public:
  explicit NumberLanguages(Languages& languages) : languages_(languages) {}

  Language of(const Shape& shape) {
    std::vector<Language> sides;
    for (const int sign : {1, -1}) {
      std::vector<Language> limits{syntax(shape), within(shape.lower, shape.upper, sign)};
      if (sign < 0) limits.push_back(above("0", false));
      for (const Json* value : shape.excluded) {
        if (!value->is_number()) continue;
        const Bound point = read_bound(*value, false);
        limits.push_back(languages_.complement(within(point, point, sign)));
      }
      sides.push_back(
          languages_.concat(languages_.literal(sign < 0 ? "-" : ""), languages_.intersect(limits)));
    }
    return languages_.unite(sides);
  }

  Language regex(const std::string& pattern) {
    return compile_regex(languages_, pattern, Extent::whole, Interpretation::narrow);
  }

 private:
  Language syntax(const Shape& shape) {
    const std::int64_t step = shape.step_eighths;
    const bool integers = (shape.types & kInteger) != 0;
    if (step > 8) {  // Counting digits as well would multiply the states.
      if (!integers) return Language::nothing;
      std::int64_t divisor = step / 8;
      std::string zeros;
      for (; divisor % 10 == 0; divisor /= 10) zeros += '0';
      const Language leading =
          languages_.intersect({regex(R"([1-9]\d*)"), languages_.multiples_of(divisor)});
      return languages_.unite({regex("0"), languages_.concat(leading, regex(zeros))});
    }
    std::int64_t digits = kMaxDigits;
    if (shape.lower && shape.lower->value > 0)
      digits = std::max(digits, std::ssize(shape.lower->digits));
    if (shape.upper && shape.upper->value < 0)
      digits = std::max(digits, std::ssize(shape.upper->digits));
    const Language whole = regex(R"(0|[1-9]\d{0,)" + std::to_string(digits - 1) + "}");
    if ((shape.types & kFraction) == 0 || step == 8) return integers ? whole : Language::nothing;

    const char* fraction = step == 0   ? R"(\d+)"
                           : step == 4 ? "[05]0?"
                           : step == 2 ? "[05]0?|[27]5"
                                       : "[05]0?|[27]5|[16]25|[38]75";
    // Decimals of up to 15 digits compare as doubles just as they do exactly.
    const Language decimals = languages_.intersect(
        {regex(std::string(R"((0|[1-9]\d*)\.()") + fraction + ")"), languages_.lengths(0, 16)});
    if (integers) return languages_.unite({whole, decimals});
    return languages_.intersect({decimals, regex(R"(\d*\.0*[1-9]\d*)")});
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

Language number_language(Languages& languages, const Shape& shape) {
  NumberLanguages numbers(languages);
  const bool is_free = (shape.types & kNumber) == kNumber && !shape.lower && !shape.upper &&
                       shape.step_eighths == 0 &&
                       std::ranges::none_of(shape.excluded, &Json::is_number);
  if (is_free) return numbers.regex(R"(-?(0|[1-9]\d{0,19})(\.\d{1,20})?([eE][+-]?\d\d?)?)");
  return numbers.of(shape);
}

}  // namespace tokendraw::guide
