#include "guide/grammar/regex_parser.h"

#include <cctype>

#include "guide/grammar/guide_error.h"
#include "guide/grammar/regex_classes.h"
#include "text/utf8.h"

namespace tokendraw::guide {
namespace {

using NodeKind = RegexNode::Kind;

constexpr int kMaxGroupDepth = 64;

// What a lookaround of `kind` around `node` asks of the one character beside it, if that is all.
std::optional<RegexNode> as_neighbour(const RegexNode& node, NodeKind kind) {
  if (node.kind == kind) return node;
  if (node.kind == NodeKind::chars) {
    const CharSet text = ~CharSet::of(kEdge);
    return neighbour(kind, char_class(node.narrow & text, node.wide & text));
  }
  const bool is_group = node.kind == NodeKind::sequence && node.parts.size() == 1;
  if (!is_group && node.kind != NodeKind::choice) return std::nullopt;
  RegexNode set = char_class({});
  for (const RegexNode& part : node.parts) {
    const std::optional option = as_neighbour(part, kind);
    if (!option) return std::nullopt;
    set = either(set, *option);
  }
  return neighbour(kind, set);
}

bool is_pattern_space(char32_t character) {
  return character == ' ' || ('\t' <= character && character <= '\r');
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
  struct Flags {
    bool ignore_case = false;
    bool multiline = false;
    bool dot_all = false;
    bool verbose = false;
  };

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

  std::string take_until(char32_t end) {
    std::string text;
    while (!take({&end, 1})) text += encode_utf8(next());
    return text;
  }

  void skip_comments() {
    while (!at_end()) {
      if (take(U"(?#")) {
        take_until(')');
      } else if (flags_.verbose && take(U"#")) {
        position_ = std::min(text_.find('\n', position_), text_.size());
      } else if (flags_.verbose && is_pattern_space(rest()[0])) {
        ++position_;
      } else {
        return;
      }
    }
  }

  RegexNode choice(int depth) {
    if (depth > kMaxGroupDepth) fail("groups nested more than 64 deep");
    RegexNode node{NodeKind::choice};
    do {
      RegexNode sequence{NodeKind::sequence};
      for (skip_comments(); !at_end() && rest()[0] != '|' && rest()[0] != ')'; skip_comments()) {
        if (quantifier()) fail("a quantifier with nothing to repeat");
        std::optional<RegexNode> found = atom(depth);
        if (!found) continue;
        RegexNode part = std::move(*found);
        skip_comments();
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

  // Nothing for a group that only sets flags.
  std::optional<RegexNode> atom(int depth) {
    if (take(U"^")) return flags_.multiline ? line_edge(NodeKind::previous) : text_start();
    if (take(U"$")) return flags_.multiline ? line_edge(NodeKind::next) : text_end();
    if (take(U"\\A")) return text_start();
    if (take(U"\\Z") || take(U"\\z")) return text_end();
    if (take(U"\\b")) return word_boundary();
    if (take(U"\\B")) return no_word_boundary();
    if (take(U".")) return flags_.dot_all ? char_class(CharSet::all()) : negated(line_break());
    if (take(U"[")) return bracket_class();
    if (take(U"(")) return group(depth);
    if (auto set = class_escape()) return set;
    return letters(CharSet::of(character()));
  }

  std::optional<RegexNode> group(int depth) {
    const Flags outer = flags_;
    const auto body = [&] {
      RegexNode node = choice(depth + 1);
      if (!take(U")")) fail("an unclosed (");
      flags_ = outer;
      return node;
    };
    const bool is_behind = take(U"?<=") || take(U"?<!");
    if (is_behind || take(U"?=") || take(U"?!")) {
      const bool holds = text_[position_ - 1] == '=';
      return lookaround(body(), is_behind ? NodeKind::previous : NodeKind::next, holds);
    }
    if (take(U"?<") || take(U"?P<")) {
      take_until('>');
    } else if (take(U"?")) {
      read_flags();
      if (take(U")")) return std::nullopt;  // They last to the end of the group around this one.
    }
    return body();
  }

  // Reads up to a ), or through a colon.
  void read_flags() {
    bool on = true;
    for (const std::size_t start = position_; !take(U":");) {
      if (position_ > start && rest().starts_with(')')) return;
      const char32_t letter = next();
      if (letter == 'i') {
        flags_.ignore_case = on;
      } else if (letter == 'm') {
        flags_.multiline = on;
      } else if (letter == 's') {
        flags_.dot_all = on;
      } else if (letter == 'x') {
        flags_.verbose = on;
      } else if (letter == '-' && on) {
        on = false;
      } else if (letter != 'u' || !on) {
        fail("a flag other than i, m, s, u and x, or a kind of group that cannot be enforced");
      }
    }
  }

  RegexNode lookaround(RegexNode body, NodeKind side, bool holds) const {
    if (const auto set = as_neighbour(body, side)) {
      return holds ? *set : neighbour(side, negated(*set));
    }
    if (side == NodeKind::previous) fail("a lookbehind of other than one character");
    RegexNode node{holds ? NodeKind::ahead : NodeKind::not_ahead};
    node.parts.push_back(std::move(body));
    return node;
  }

  RegexNode letters(const CharSet& set) const {
    return flags_.ignore_case ? in_any_case(set) : char_class(set);
  }

  RegexNode bracket_class() {
    const bool is_negated = take(U"^");
    if (take(U"]")) fail("a class that begins with ], which dialects read differently");
    RegexNode classes = char_class({});
    CharSet listed;
    // Nothing for a class such as \d, which cannot be the end of a range.
    const auto item = [&]() -> std::optional<char32_t> {
      std::optional set = class_escape();
      if (!set) set = class_by_name();
      if (set) {
        classes = either(classes, *set);
        return std::nullopt;
      }
      const char32_t single = take(U"\\b") ? U'\b' : character();
      listed.add({single, single});
      return single;
    };
    while (!take(U"]")) {
      const std::optional low = item();
      if (rest().starts_with(U"-]") || !take(U"-")) continue;
      const std::optional high = item();
      if (low && high && *low > *high) fail("a range out of order");
      listed.add(low && high ? CharSet::Range{*low, *high} : CharSet::Range{'-', '-'});
    }
    const RegexNode set = either(classes, letters(listed));
    return is_negated ? negated(set) : set;
  }

  // [:alpha:] and the like.
  std::optional<RegexNode> class_by_name() {
    constexpr std::size_t kLongest = std::string_view("[:xdigit:]").size();
    const std::size_t end = rest().substr(0, kLongest).find(U":]", 2);
    if (end == std::u32string_view::npos || !take(U"[:")) return std::nullopt;
    std::optional set = posix_class(take_until(':'), flags_.ignore_case);
    if (!set || !take(U"]")) fail("an unknown POSIX class");
    return set;
  }

  // \d, \p{L} and the like.
  std::optional<RegexNode> class_escape() {
    if (rest().size() < 2 || rest()[0] != '\\') return std::nullopt;
    const char32_t letter = rest()[1];
    if (std::u32string_view(U"dDsSwWpP").find(letter) == std::u32string_view::npos) {
      return std::nullopt;
    }
    position_ += 2;
    const char32_t lower = letter | 0x20;
    if (lower != 'p') return letter == lower ? named_class(lower) : negated(named_class(lower));
    const bool has_braces = take(U"{");
    const bool is_negated = (has_braces && take(U"^")) != (letter == 'P');
    const std::string name = has_braces ? take_until('}') : encode_utf8(next());
    std::optional set = property_class(name, is_negated, flags_.ignore_case);
    if (!set) fail("the unknown Unicode property \"" + one_line(name, 40) + "\"");
    return set;
  }

  // So many digits, or any number of them in braces.
  char32_t hex_digits(int count) {
    const bool has_braces = take(U"{");
    char32_t value = 0;
    for (int i = 0; has_braces ? i == 0 || !take(U"}") : i < count; ++i) {
      const char32_t digit = next();
      if (digit > 0x7F || std::isxdigit(static_cast<int>(digit)) == 0) fail("a bad hex escape");
      value = value * 16 + (digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
      if (value > kLastCharacter) fail("an escape past U+10FFFF");
    }
    return value;
  }

  // A plain character or an escape.
  char32_t character() { return take(U"\\") ? escaped_character(next()) : next(); }

  // What a backslash and `letter` stand for.
  char32_t escaped_character(char32_t letter) {
    constexpr std::u32string_view kLetters = U"fnrtv";
    constexpr std::u32string_view kControls = U"\f\n\r\t\v";
    if (const std::size_t i = kLetters.find(letter); i != kLetters.npos) return kControls[i];
    if (letter == 'x') return hex_digits(2);
    if (letter == 'u') return hex_digits(4);
    if (letter == 'U') return hex_digits(8);
    const char32_t following = at_end() ? 0 : rest()[0];
    if (letter == '0' && (following < '0' || following > '9')) return 0;
    if (letter == 'c' && 'a' <= (following | 0x20) && (following | 0x20) <= 'z') return next() % 32;
    if (letter < 0x80 && std::isalnum(static_cast<int>(letter)) != 0) {
      fail(std::string("\\") + static_cast<char>(letter) + ", which cannot be enforced");
    }
    return letter;
  }

  std::u32string text_;
  std::size_t position_ = 0;
  Flags flags_;
};

}  // namespace

RegexNode parse_regex(std::string_view pattern) { return RegexParser(pattern).parse(); }

}  // namespace tokendraw::guide
