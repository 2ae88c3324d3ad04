#include "guide/grammar/regex_classes.h"

#include <locale>
#include <map>

#include "guide/grammar/unicode_sets.h"

namespace tokendraw::guide {
namespace {

RegexNode text_edge() { return char_class(CharSet::of(kEdge)); }

// The places that lie between the two sets of any pair.
RegexNode between(std::initializer_list<std::pair<RegexNode, RegexNode>> pairs) {
  using enum RegexNode::Kind;
  RegexNode node{choice};
  for (const auto& [left, right] : pairs) {
    node.parts.push_back({sequence, {neighbour(previous, left), neighbour(next, right)}});
  }
  return node;
}

}  // namespace

RegexNode char_class(const CharSet& agreed, const CharSet& disputed) {
  return {.kind = RegexNode::Kind::chars, .narrow = agreed, .wide = agreed | disputed};
}

RegexNode negated(const RegexNode& set) { return char_class(~set.wide, ~set.narrow); }

RegexNode either(const RegexNode& left, const RegexNode& right) {
  return char_class(left.narrow | right.narrow, left.wide | right.wide);
}

RegexNode in_any_case(const CharSet& set) {
  return char_class(with_paired_cases(set), with_related_cases(set));
}

RegexNode line_break() { return char_class(CharSet::of('\n'), {{'\r', '\r'}, {0x2028, 0x2029}}); }

// A few broad ranges cover what is disputed: the exact sets have hundreds, and grow with Unicode.
RegexNode named_class(char32_t letter) {
  if (letter == 'd') {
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
  // ASCII, and the commonest punctuation and symbols beyond it.
  const CharSet agreed{{0, 0xA9},        {0xAB, 0xB1},      {0xBB, 0xBB},     {0xBF, 0xBF},
                       {0x2010, 0x203E}, {0x20A0, 0x20CF},  {0x2190, 0x23FF}, {0x3000, 0x3004},
                       {kEdge, 0xDFFF},  {0x1F300, 0x1FAFF}};
  return char_class({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}, ~agreed);
}

std::optional<RegexNode> posix_class(std::string_view name, bool ignore_case) {
  using C = std::ctype<char>;
  static const std::map<std::string_view, C::mask> masks{
      {"alnum", C::alnum}, {"alpha", C::alpha}, {"blank", C::blank}, {"cntrl", C::cntrl},
      {"digit", C::digit}, {"graph", C::graph}, {"lower", C::lower}, {"print", C::print},
      {"punct", C::punct}, {"space", C::space}, {"upper", C::upper}, {"xdigit", C::xdigit}};
  const auto found = masks.find(name);
  if (found == masks.end()) return std::nullopt;
  CharSet set;
  for (char32_t ascii = 0; ascii < 0x80; ++ascii) {
    if ((C::classic_table()[ascii] & found->second) != 0) set.add({ascii, ascii});
  }
  return char_class(ignore_case ? with_paired_cases(set) : set, {{0x80, kLastCharacter}});
}

std::optional<RegexNode> property_class(std::string_view name, bool is_negated, bool ignore_case) {
  const std::optional set = property_set(name);
  if (!set) return std::nullopt;
  RegexNode node = char_class(*set);
  if (ignore_case) {
    // Some dialects keep \p{Lu} as it is, some add the other case, and some every cased letter.
    static const CharSet cased = *property_set("Cased");
    node = char_class(*set, with_related_cases(*set) | ((*set & ~cased).empty() ? cased : *set));
    // ECMAScript negates first.
    if (is_negated) return char_class(~node.wide, with_related_cases(~*set));
  }
  return is_negated ? negated(node) : node;
}

RegexNode neighbour(RegexNode::Kind side, RegexNode set) {
  set.kind = side;
  return set;
}

RegexNode text_start() { return neighbour(RegexNode::Kind::previous, text_edge()); }

// Python's $ also matches before a last newline.
RegexNode text_end() {
  return neighbour(RegexNode::Kind::next, char_class(CharSet::of(kEdge), CharSet::of('\n')));
}

RegexNode line_edge(RegexNode::Kind side) {
  return neighbour(side, either(text_edge(), line_break()));
}

RegexNode word_boundary() {
  const RegexNode word = named_class('w');
  return between({{word, negated(word)}, {negated(word), word}});
}

RegexNode no_word_boundary() {
  const RegexNode word = named_class('w');
  const RegexNode other = negated(word);
  // Before Python 3.14, \B does not match an empty text.
  const RegexNode within = char_class(other.narrow & ~CharSet::of(kEdge), other.wide);
  return between({{word, word}, {within, other}, {text_edge(), within}});
}

}  // namespace tokendraw::guide
