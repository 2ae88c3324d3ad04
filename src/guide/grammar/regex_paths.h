// Follows the parts of a pattern that look no further than one character to either side. What such
// a part matches depends only on the gap in which it starts, and tells us the gap in which it ends:
//
//   (not a word, any) --\b--> (not a word, word) --\w+--> (word, any) --\b--> (word, not a word)
//
// There are few gaps, so a loop is a small automaton over them, which turns back into a Language.
#pragma once

#include <map>
#include <vector>

#include "guide/grammar/regex_parser.h"

namespace tokendraw::guide {

class RegexPaths {
 public:
  // A place between two characters.
  struct Gap {
    std::size_t previous;           // An index into classes().
    CharSet next = CharSet::all();  // What the assertions so far let follow.

    auto operator<=>(const Gap&) const = default;
  };
  // The texts that lead to each gap.
  using Paths = std::map<Gap, Language>;

  RegexPaths(Languages& languages, const RegexNode& root);

  // The characters that no assertion of the pattern tells apart when it looks back. The first class
  // is kEdge.
  const std::vector<CharSet>& classes() const { return classes_; }

  // The texts of a node that has no assertion.
  Language plain(const RegexNode& node, Interpretation view);

  // `node` has no lookahead. `loop` matches it any number of times.
  Paths once(const RegexNode& node, const Gap& from, Interpretation view);
  Paths loop(const RegexNode& node, const Gap& from, Interpretation view);

  // Counts a step of work. Throws GuideError after too many.
  void spend();

 private:
  void find_classes(const RegexNode& node);
  Paths plain_paths(const RegexNode& node, const Gap& from, Interpretation view);
  Paths then(const Paths& paths, const RegexNode& node, Interpretation view, bool loops = false);
  void add(Paths& paths, Language prefix, const Paths& more);

  Languages& languages_;
  std::vector<CharSet> classes_{CharSet::of(kEdge), ~CharSet::of(kEdge)};
  std::size_t work_ = 0;
};

}  // namespace tokendraw::guide
