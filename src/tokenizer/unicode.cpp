#include "tokenizer/unicode.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/regex.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <stdexcept>

#include "text/utf8.h"
#include "tokendraw/error.h"
#include "tokenizer/split_rules.h"

namespace tokendraw::bpe {
namespace {

constexpr std::size_t kMaxTextBytes = std::size_t{64} << 20;
constexpr std::size_t kMaxMarksToSort = 256;

void check(UErrorCode status) {
  if (U_FAILURE(status)) throw std::runtime_error(std::string("ICU: ") + u_errorName(status));
}

// ICU orders the marks on a character by insertion, which takes quadratic time.
void check_combining_marks(std::string_view text) {
  std::size_t run = 0;
  int highest_class = 0;
  while (!text.empty()) {
    const auto character = static_cast<UChar32>(code_point(take_character(text)));
    const int lead = character < 0x300
                         ? 0
                         : u_getIntPropertyValue(character, UCHAR_LEAD_CANONICAL_COMBINING_CLASS);
    if (lead == 0) {
      run = 0;
      highest_class = 0;
      continue;
    }
    if (++run > kMaxMarksToSort && lead < highest_class) {
      throw InvalidRequest("prompt", "has over 256 unordered combining marks on one character");
    }
    highest_class = std::max(
        highest_class, u_getIntPropertyValue(character, UCHAR_TRAIL_CANONICAL_COMBINING_CLASS));
  }
}

}  // namespace

void check_text(std::string_view text) {
  if (text.size() > kMaxTextBytes) {
    throw ContextLengthExceeded("prompt", "the prompt is too long: it is over 64 MiB");
  }
  if (const std::size_t size = valid_utf8_size(text); size < text.size()) {
    throw InvalidRequest("prompt", "is not UTF-8 at byte " + std::to_string(size));
  }
}

std::string to_nfc(std::string_view text) {
  check_combining_marks(text);
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* nfc = icu::Normalizer2::getNFCInstance(status);
  check(status);
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  nfc->normalizeUTF8(0, text, sink, nullptr, status);
  check(status);
  return result;
}

bool is_white_space(std::string_view character) {
  return u_isUWhiteSpace(static_cast<UChar32>(code_point(character))) != 0;
}

std::size_t longest_run(std::string_view text) {
  enum Kind { letter, digit, space, symbol, kinds };
  std::array<std::size_t, kinds> runs{};
  std::size_t longest = 0;
  while (!text.empty()) {
    const auto character = static_cast<UChar32>(code_point(take_character(text)));
    const std::uint32_t category = U_GET_GC_MASK(character);
    // Patterns differ on whether a mark is a letter or a symbol, so it counts as both.
    const std::array<bool, kinds> is{
        (category & (U_GC_L_MASK | U_GC_M_MASK)) != 0, (category & U_GC_N_MASK) != 0,
        u_isUWhiteSpace(character) != 0,
        (category & (U_GC_L_MASK | U_GC_N_MASK)) == 0 && u_isUWhiteSpace(character) == 0};
    for (int kind = 0; kind < kinds; ++kind) {
      runs[kind] = is[kind] ? runs[kind] + 1 : 0;
      longest = std::max(longest, runs[kind]);
    }
  }
  return longest;
}

struct Splitter::Pattern {
  std::unique_ptr<icu::RegexPattern> regex;
};

Splitter::Splitter(std::string_view rule) {
  const auto* found = std::ranges::find(kSplitRules, rule, &SplitRule::name);
  if (found == kSplitRules.end()) {
    throw std::runtime_error("the pre-tokenizer \"" + std::string(rule) + "\" is not supported");
  }
  // ICU repeats a bracketed set without a stack frame for each character, but not a bare \s.
  const auto source = icu::UnicodeString::fromUTF8(found->pattern)
                          .findAndReplace(u"\\s+", u"[\\s]+")
                          .findAndReplace(u"\\s*", u"[\\s]*");
  UErrorCode status = U_ZERO_ERROR;
  auto pattern = std::make_shared<Pattern>();
  pattern->regex.reset(icu::RegexPattern::compile(source, 0, status));
  check(status);
  pattern_ = std::move(pattern);
}

void Splitter::split(std::string_view text, const Sink& sink) const {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUTextPointer input(
      utext_openUTF8(nullptr, text.data(), static_cast<std::int64_t>(text.size()), &status));
  const std::unique_ptr<icu::RegexMatcher> matcher(pattern_->regex->matcher(status));
  check(status);
  matcher->reset(input.getAlias());
  std::size_t done = 0;
  while (matcher->find(status)) {
    const auto start = static_cast<std::size_t>(matcher->start64(status));
    const auto end = static_cast<std::size_t>(matcher->end64(status));
    if (start > done) sink(text.substr(done, start - done));
    sink(text.substr(start, end - start));
    done = end;
  }
  check(status);
  if (done < text.size()) sink(text.substr(done));
}

}  // namespace tokendraw::bpe
