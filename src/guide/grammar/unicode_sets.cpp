#include "guide/grammar/unicode_sets.h"

#include <unicode/uchar.h>
#include <unicode/uniset.h>

#include <algorithm>
#include <map>
#include <string>

namespace tokendraw::guide {
namespace {

std::optional<CharSet> icu_property(const std::string& property, const std::string& value) {
  UErrorCode status = U_ZERO_ERROR;
  icu::UnicodeSet found;
  found.applyPropertyAlias(icu::UnicodeString::fromUTF8(property),
                           icu::UnicodeString::fromUTF8(value), status);
  if (U_FAILURE(status) != 0 || found.hasStrings()) return std::nullopt;
  CharSet set;
  for (int i = 0; i < found.getRangeCount(); ++i) {
    set.add({found.getRangeStart(i), found.getRangeEnd(i)});
  }
  return set;
}

struct CaseVariant {
  char32_t letter;
  char32_t other;
  bool paired;
};

// In the order of `letter`.
std::vector<CaseVariant> find_case_variants() {
  constexpr UChar32 kFirstCaselessPlane = 0x20000;
  std::map<UChar32, std::vector<UChar32>> families;
  for (UChar32 letter = 0; letter < kFirstCaselessPlane; ++letter) {
    const UChar32 folded = u_foldCase(u_tolower(u_toupper(letter)), U_FOLD_CASE_DEFAULT);
    if (folded != letter) families.try_emplace(folded, 1, folded).first->second.push_back(letter);
  }
  const auto is_pair = [](UChar32 lower, UChar32 upper) {
    return u_toupper(lower) == upper && u_tolower(upper) == lower;
  };
  std::vector<CaseVariant> variants;
  for (const auto& [folded, family] : families) {
    for (const UChar32 letter : family) {
      for (const UChar32 other : family) {
        if (other == letter) continue;
        variants.emplace_back(letter, other, is_pair(letter, other) || is_pair(other, letter));
      }
    }
  }
  std::ranges::sort(variants, {}, &CaseVariant::letter);
  return variants;
}

CharSet with_cases(const CharSet& set, bool only_paired) {
  static const std::vector<CaseVariant> variants = find_case_variants();
  CharSet result = set;
  for (const auto& [first, last] : set.ranges()) {
    auto variant = std::ranges::lower_bound(variants, first, {}, &CaseVariant::letter);
    for (; variant != variants.end() && variant->letter <= last; ++variant) {
      if (variant->paired || !only_paired) result.add({variant->other, variant->other});
    }
  }
  return result;
}

}  // namespace

std::optional<CharSet> property_set(std::string_view name) {
  if (const std::size_t split = name.find_first_of("=:"); split != name.npos) {
    const std::string property(name.substr(0, split));
    const UProperty known = u_getPropertyEnum(property.c_str());
    if (known != UCHAR_GENERAL_CATEGORY && known != UCHAR_SCRIPT &&
        known != UCHAR_SCRIPT_EXTENSIONS && known != UCHAR_BLOCK) {
      return std::nullopt;
    }
    return icu_property(property, std::string(name.substr(split + 1)));
  }
  if (auto set = icu_property(std::string(name), "")) return set;
  if (name.starts_with("Is")) return icu_property(std::string(name.substr(2)), "");
  if (name.starts_with("In")) return icu_property("Block", std::string(name.substr(2)));
  return std::nullopt;
}

CharSet with_paired_cases(const CharSet& set) { return with_cases(set, true); }

CharSet with_related_cases(const CharSet& set) { return with_cases(set, false); }

}  // namespace tokendraw::guide
