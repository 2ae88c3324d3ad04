#include "guide/grammar/regex.h"

#include <algorithm>

#include "guide/grammar/guide_error.h"
#include "guide/grammar/regex_parser.h"

namespace tokendraw::guide {
namespace {

// Whether any of the text lies before a node.
enum class Position { start, unknown, later };

bool is_assertion(const RegexNode& node) { return node.kind >= RegexNode::Kind::begin; }

bool has_assertion(const RegexNode& node) {
  return is_assertion(node) || std::ranges::any_of(node.parts, has_assertion);
}

// The texts that match `node` and then `rest`. With the rest of the text in hand, a lookahead is an
// intersection, and `$` a test of whether the rest may be empty.
Language followed_by(Languages& languages, const RegexNode& node, Language rest, Position position,
                     Interpretation interpretation) {
  using enum RegexNode::Kind;
  const auto lower = [&](const RegexNode& part, Language tail) {
    return followed_by(languages, part, tail, position, interpretation);
  };
  if (rest != Language::empty_text && !has_assertion(node)) {
    return languages.concat(lower(node, Language::empty_text), rest);
  }
  switch (node.kind) {
    case chars:
      return languages.chars(interpretation == Interpretation::narrow ? node.narrow : node.wide);
    case sequence: {
      const auto consumer = std::ranges::find_if_not(node.parts, is_assertion);
      for (auto part = node.parts.end(); part != node.parts.begin();) {
        const bool moved = --part > consumer && position == Position::start;
        rest = followed_by(languages, *part, rest, moved ? Position::unknown : position,
                           interpretation);
      }
      return rest;
    }
    case choice: {
      std::vector<Language> parts;
      parts.reserve(node.parts.size());
      for (const RegexNode& part : node.parts) parts.push_back(lower(part, rest));
      return languages.unite(parts);
    }
    case repeat:
      if (!has_assertion(node))
        return languages.repeat(lower(node.parts[0], rest), node.min, node.max);
      if (node.max != 1) throw GuideError("the pattern repeats an anchor or a lookahead");
      return languages.unite(
          {lower(node.parts[0], rest), node.min == 0 ? rest : Language::nothing});
    case begin:
      if (position == Position::unknown) throw GuideError("the pattern has ^ after its start");
      return position == Position::start ? rest : Language::nothing;
    case end: {
      // Python's $ also matches before a last newline.
      const bool newline = interpretation == Interpretation::wide && languages.matches(rest, "\n");
      return languages.unite(
          {languages.matches(rest, "") ? Language::empty_text : Language::nothing,
           newline ? languages.literal("\n") : Language::nothing});
    }
    case ahead:
      return languages.intersect({lower(node.parts[0], Language::anything), rest});
    case not_ahead: {
      const Interpretation opposite =
          interpretation == Interpretation::narrow ? Interpretation::wide : Interpretation::narrow;
      const Language barred =
          followed_by(languages, node.parts[0], Language::anything, position, opposite);
      return languages.intersect({languages.complement(barred), rest});
    }
  }
  return Language::nothing;
}

}  // namespace

Language compile_regex(Languages& languages, std::string_view pattern, Extent extent,
                       Interpretation interpretation) {
  const RegexNode root = parse_regex(pattern);
  const Language rest = extent == Extent::whole ? Language::empty_text : Language::anything;
  const Language from_start = followed_by(languages, root, rest, Position::start, interpretation);
  if (extent == Extent::whole) return from_start;
  const Language from_later = followed_by(languages, root, rest, Position::later, interpretation);
  // Without ^ the two are equal, and then counting the text before would only cost states.
  const Language before =
      from_later == from_start ? Language::anything : languages.lengths(1, kUnbounded);
  return languages.unite({from_start, languages.concat(before, from_later)});
}

}  // namespace tokendraw::guide
