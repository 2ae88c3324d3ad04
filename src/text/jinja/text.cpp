#include "text/jinja/text.h"

#include <unicode/bytestream.h>
#include <unicode/casemap.h>
#include <unicode/stringoptions.h>
#include <unicode/uchar.h>

#include <cstring>

#include "text/jinja/budget.h"
#include "text/jinja/error.h"

namespace tokendraw::jinja {
namespace {

// `map` is one of ICU's case mappings. Those of its root locale, "", are Python's.
template <typename Map>
std::string change_case(std::string_view text, const Map& map) {
  spend(2 + text.size() / 8);
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  UErrorCode status = U_ZERO_ERROR;
  map(icu::StringPiece(text), sink, status);
  if (U_FAILURE(status)) throw Error(u_errorName(status));
  return result;
}

}  // namespace

std::size_t text_length(std::string_view text) {
  spend_bytes(text.size());
  return count_characters(text);
}

bool is_space(char32_t code) { return u_isspace(static_cast<UChar32>(code)); }

bool is_printable(char32_t code) {
  return code == ' ' || (U_GET_GC_MASK(code) & (U_GC_C_MASK | U_GC_Z_MASK)) == 0;
}

std::string_view strip(std::string_view text, Side side, const std::string* characters) {
  const auto strips = [characters](std::string_view character) {
    spend(1);
    return characters != nullptr ? find(*characters, character) != std::string::npos
                                 : is_space(code_point(character));
  };
  if (side != Side::right) text = strip_start(text, strips);
  return side != Side::left ? strip_end(text, strips) : text;
}

std::size_t find(std::string_view text, std::string_view needle) {
  if (needle.empty()) return 0;
  if (needle.size() > text.size()) return std::string::npos;
  const auto* match =
      static_cast<const char*>(memmem(text.data(), text.size(), needle.data(), needle.size()));
  spend_bytes(match != nullptr ? match - text.data() + needle.size() : text.size());
  return match != nullptr ? match - text.data() : std::string::npos;
}

std::string replace(std::string_view text, std::string_view from, std::string_view to,
                    std::int64_t count) {
  std::string result;
  for (std::int64_t done = 0; done != count; ++done) {
    if (from.empty() && done > 0) {
      if (text.empty()) break;
      append(result, take_character(text));
    }
    const std::size_t match = find(text, from);
    if (match == std::string::npos) break;
    append(result, text.substr(0, match));
    append(result, to);
    text.remove_prefix(match + from.size());
  }
  append(result, text);
  return result;
}

std::string lower(std::string_view text) {
  return change_case(text, [](auto from, auto& to, auto& status) {
    icu::CaseMap::utf8ToLower("", 0, from, to, nullptr, status);
  });
}

std::string upper(std::string_view text) {
  return change_case(text, [](auto from, auto& to, auto& status) {
    icu::CaseMap::utf8ToUpper("", 0, from, to, nullptr, status);
  });
}

std::string capitalize(std::string_view text) {
  spend(16);
  return change_case(text, [](auto from, auto& to, auto& status) {
    constexpr auto kOneWord = U_TITLECASE_WHOLE_STRING | U_TITLECASE_NO_BREAK_ADJUSTMENT;
    icu::CaseMap::utf8ToTitle("", kOneWord, nullptr, from, to, nullptr, status);
  });
}

}  // namespace tokendraw::jinja
