#include "guide/grammar/regex_parser.h"

#include <cctype>

#include "guide/grammar/guide_error.h"

namespace tokendraw::guide {
namespace {

using NodeKind = RegexNode::Kind;

constexpr int kMaxGroupDepth = 64;

RegexNode char_class(const CharSet& narrow, const CharSet& disputed = {}) {
  return {.kind = NodeKind::chars, .narrow = narrow, .wide = narrow | disputed};
}

RegexNode negated(const RegexNode& set) { return char_class(~set.wide, ~set.narrow); }

// \d, \s or \w.
RegexNode named_class(char32_t letter) {
  if (letter == 'd') {  // The disputed ranges cover the digits of other scripts.
    return char_class({{'0', '9'}}, {{0x660, 0x1C59},
                                     {0xA620, 0xABF9},
                                     {0xFF10, 0xFF19},
                                     {0x104A0, 0x1E959},
                                     {0x1FBF0, 0x1FBF9}});
  }
  if (letter == 's') {
    return char_class({{'\t', '\r'}, {' ', ' '}}, {{0x1C, 0x1F},
                                                   {0x85, 0x85},
                                                   {0xA0, 0xA0},
                                                   {0x1680, 0x1680},
                                                   {0x2000, 0x200A},
                                                   {0x2028, 0x2029},
                                                   {0x202F, 0x202F},
                                                   {0x205F, 0x205F},
                                                   {0x3000, 0x3000},
                                                   {0xFEFF, 0xFEFF}});
  }
  return char_class({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}, {{0x80, kLastCharacter}});
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view pattern) : text_(decode_utf8(pattern)) {}

  RegexNode parse() {
    RegexNode root = choice(0);
    if (!at_end()) fail("an unmatched )");
    return root;
  }

 private:
  [[noreturn]] void fail(const std::string& what) const {
    throw GuideError("the pattern has " + what + ", near character " + std::to_string(position_));
  }

  bool at_end() const { return position_ == text_.size(); }
  std::u32string_view rest() const { return std::u32string_view(text_).substr(position_); }

  bool take(std::u32string_view expected) {
    if (!rest().starts_with(expected)) return false;
    position_ += expected.size();
    return true;
  }

  char32_t next() {
    if (at_end()) fail("an unfinished escape, class or group");
    return text_[position_++];
  }

  RegexNode choice(int depth) {
    if (depth > kMaxGroupDepth) fail("groups nested more than 64 deep");
    RegexNode node{NodeKind::choice};
    do {
      RegexNode sequence{NodeKind::sequence};
      while (!at_end() && rest()[0] != '|' && rest()[0] != ')') {
        if (quantifier()) fail("a quantifier with nothing to repeat");
        RegexNode part = atom(depth);
        if (const auto counts = quantifier()) {
          take(U"?");  // Laziness changes which match is found, not whether there is one.
          RegexNode repeat{.kind = NodeKind::repeat, .min = counts->first, .max = counts->second};
          repeat.parts.push_back(std::move(part));
          part = std::move(repeat);
        }
        sequence.parts.push_back(std::move(part));
      }
      node.parts.push_back(std::move(sequence));
    } while (take(U"|"));
    return node;
  }

  std::optional<std::int64_t> count() {
    std::optional<std::int64_t> value;
    while (!at_end() && '0' <= rest()[0] && rest()[0] <= '9') {
      value = value.value_or(0) * 10 + (next() - '0');
      if (*value > kMaxCount) fail("a count above 1000000");
    }
    return value;
  }

  std::optional<std::pair<std::int64_t, std::int64_t>> quantifier() {
    if (take(U"*")) return {{0, kUnbounded}};
    if (take(U"+")) return {{1, kUnbounded}};
    if (take(U"?")) return {{0, 1}};
    const std::size_t start = position_;
    if (take(U"{")) {
      const auto min = count();
      const auto max = take(U",") ? count().value_or(kUnbounded) : min;
      if (max && take(U"}")) {
        if (!min) fail("a count with no minimum, which dialects read differently");
        if (*min > *max) fail("counts out of order");
        return {{*min, *max}};
      }
    }
    position_ = start;  // Any other brace is a plain character.
    return std::nullopt;
  }

  RegexNode atom(int depth) {
    if (take(U"^") || take(U"\\A")) return {NodeKind::begin};
    if (take(U"$") || take(U"\\Z") || take(U"\\z")) return {NodeKind::end};
    if (take(U".")) return negated(char_class(CharSet::of('\n'), {{'\r', '\r'}, {0x2028, 0x2029}}));
    if (take(U"[")) return bracket_class();
    if (take(U"(")) return group(depth);
    return character();
  }

  RegexNode group(int depth) {
    RegexNode node{NodeKind::sequence};
    if (take(U"?=")) {
      node.kind = NodeKind::ahead;
    } else if (take(U"?!")) {
      node.kind = NodeKind::not_ahead;
    } else if (take(U"?<=") || take(U"?<!")) {
      fail("a lookbehind, which cannot be enforced");
    } else if (take(U"?<") || take(U"?P<")) {
      while (next() != '>') {
      }
    } else if (!take(U"?:") && take(U"?")) {
      fail("a flag or a kind of group that cannot be enforced");
    }
    node.parts.push_back(choice(depth + 1));
    if (!take(U")")) fail("an unclosed (");
    return node;
  }

  static bool is_single(const RegexNode& set) {
    const auto& ranges = set.wide.ranges();
    return ranges.size() == 1 && ranges[0].first == ranges[0].second;
  }

  RegexNode bracket_class() {
    const bool is_negated = take(U"^");
    if (take(U"]")) fail("a class that begins with ], which dialects read differently");
    RegexNode set = char_class({});
    const auto include = [&set](const RegexNode& part) {
      set = char_class(set.narrow | part.narrow, set.wide | part.wide);
    };
    while (!take(U"]")) {
      const RegexNode low = character();
      include(low);
      if (rest().starts_with(U"-]") || !take(U"-")) continue;
      const RegexNode high = character();
      include(high);
      if (is_single(low) && is_single(high)) {
        const CharSet::Range range{low.wide.ranges()[0].first, high.wide.ranges()[0].first};
        if (range.first > range.second) fail("a range out of order");
        include(char_class({range}));
      } else {
        include(char_class(CharSet::of('-')));
      }
    }
    return is_negated ? negated(set) : set;
  }

  char32_t hex_digits(int count) {
    char32_t value = 0;
    for (int i = 0; i < count; ++i) {
      const char32_t digit = next();
      if (digit > 0x7F || std::isxdigit(static_cast<int>(digit)) == 0) fail("a bad hex escape");
      value = value * 16 + (digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    if (value > kLastCharacter) fail("an escape past U+10FFFF");
    return value;
  }

  // A plain character or an escape.
  RegexNode character() {
    if (!take(U"\\")) return char_class(CharSet::of(next()));
    const char32_t letter = next();
    if (letter == 'd' || letter == 's' || letter == 'w') return named_class(letter);
    if (letter == 'D' || letter == 'S' || letter == 'W') return negated(named_class(letter | 0x20));
    return char_class(CharSet::of(escaped_character(letter)));
  }

  // What a backslash and `letter` stand for.
  char32_t escaped_character(char32_t letter) {
    constexpr std::u32string_view kLetters = U"fnrtv";
    constexpr std::u32string_view kControls = U"\f\n\r\t\v";
    if (const std::size_t i = kLetters.find(letter); i != kLetters.npos) return kControls[i];
    if (letter == 'x') return hex_digits(2);
    if (letter == 'u') return hex_digits(4);
    if (letter == 'U') return hex_digits(8);
    if (letter < 0x80 && std::isalnum(static_cast<int>(letter)) != 0) {
      fail(std::string("\\") + static_cast<char>(letter) + ", which cannot be enforced");
    }
    return letter;
  }

  std::u32string text_;
  std::size_t position_ = 0;
};

}  // namespace

RegexNode parse_regex(std::string_view pattern) { return RegexParser(pattern).parse(); }

}  // namespace tokendraw::guide
