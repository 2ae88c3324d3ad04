#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "guide/grammar/characters.h"

namespace tokendraw::guide {

struct Rule {
  std::size_t id;
};

// A terminal in EBNF, or a rule with a count.
struct Symbol {
  Symbol(std::string ebnf) : ebnf(std::move(ebnf)) {}
  Symbol(Rule rule, std::int64_t min = 1, std::int64_t max = 1) : rule(rule), min(min), max(max) {}

  std::string ebnf;
  Rule rule{};
  std::int64_t min = 0;
  std::int64_t max = 0;
};

// Terminals. Throws GuideError unless `text` is UTF-8.
std::string terminal(std::string_view text);
std::string terminal(const CharSet& set);

// A context-free grammar on its way to xgrammar's EBNF.
class GrammarRules {
 public:
  // A rule that allows nothing yet. Throws GuideError if there are too many.
  Rule add();
  // Adds an alternative to the rule.
  void allow(Rule rule, std::vector<Symbol> sequence);

  // Asserts that a match of `next` follows `rule` everywhere. xgrammar can then judge most of the
  // tokens that run past the rule's end when it compiles, and not at every step.
  void set_lookahead(Rule rule, Rule next) { bodies_[rule.id].lookahead = next; }

  // Makes `rule` end as soon as it can once it has so many characters.
  void set_max_chars(Rule rule, std::int64_t count) { bodies_[rule.id].max_chars = count; }

  // For each rule, whether some finite text matches it.
  std::vector<bool> productive() const;

  // Leaves out every path that cannot be finished, so an answer never meets a dead end. `root` must
  // be productive.
  std::string to_ebnf(Rule root) const;

 private:
  struct Body {
    std::vector<std::vector<Symbol>> sequences;
    std::optional<Rule> lookahead;
    std::optional<std::int64_t> max_chars;
  };

  std::vector<Body> bodies_;
};

}  // namespace tokendraw::guide
