// Context-free grammars whose terminals are regular languages. GrammarRules builds one, and Grammar
// is the finished form, in flat arrays.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "guide/grammar/languages.h"
#include "tokendraw/types.h"

namespace tokendraw::guide {

struct Rule {
  std::uint32_t id;
};

struct Symbol {
  enum class Kind : std::uint32_t {
    end,  // Of a sequence.
    terminal,
    rule,
    distinct,  // Reads nothing. The JSON items or keys after the bracket before it must all differ.
  };

  Symbol() = default;
  explicit Symbol(Kind kind) : kind(kind) {}
  Symbol(Language terminal) : kind(Kind::terminal), id(static_cast<std::uint32_t>(terminal)) {}
  Symbol(Rule rule, std::int64_t min = 1, std::int64_t max = 1)
      : kind(Kind::rule), id(rule.id), min(to_count(min)), max(to_count(max)) {}

  Kind kind = Kind::end;
  std::uint32_t id = 0;
  std::uint32_t min = 1;
  std::uint32_t max = 1;
};

// A compiled guide. Every sequence in it can be finished.
struct Grammar {
  struct Body {
    std::uint32_t first = 0;  // Its sequences start at `starts[first]` to `starts[last - 1]`.
    std::uint32_t last = 0;
    std::uint32_t accepts_empty = 0;
  };

  Languages languages;
  std::vector<Symbol> symbols;  // Of all sequences. The first is the call of the root rule.
  std::vector<std::uint32_t> starts;
  std::vector<Body> rules;
  std::vector<TokenId> named_tokens;  // The special tokens that may stand for their names.

  bool accepts_empty() const { return rules[symbols[0].id].accepts_empty != 0; }

  std::size_t bytes() const {
    std::size_t sum = 0;
    for_each_array(*this, [&](const auto& array) { sum += std::span(array).size_bytes(); });
    return sum;
  }

  static void for_each_array(auto& self, auto visit) {
    Languages::for_each_array(self.languages, visit);
    visit(self.symbols);
    visit(self.starts);
    visit(self.rules);
    visit(self.named_tokens);
  }
};

// A context-free grammar while it is written. Its methods throw GuideError if it grows too large.
class GrammarRules {
 public:
  Languages& languages() { return languages_; }

  // A rule that allows nothing yet.
  Rule add() { return {rule_count_++}; }
  // A rule with this one alternative.
  Rule add(const std::vector<Symbol>& sequence);
  // Adds an alternative to the rule.
  void allow(Rule rule, const std::vector<Symbol>& sequence);

  // For each rule, whether some finite text matches it. Each call reads only the alternatives added
  // since the last, so it can be wrong about a rule that was unfinished then.
  const std::vector<bool>& productive();

  // Leaves out every sequence that cannot be finished.
  Grammar finish(Rule root) &&;

 private:
  struct Sequence {
    Rule rule;
    std::uint32_t start;
  };

  void find_matches(std::span<const Sequence> sequences, bool must_be_empty,
                    std::vector<bool>& has_match) const;

  Languages languages_;
  std::uint32_t rule_count_ = 0;
  std::vector<Symbol> symbols_{Symbol(), Symbol()};  // Room for the call of the root.
  std::vector<Sequence> sequences_;
  std::vector<bool> productive_;
  std::size_t checked_sequences_ = 0;
};

}  // namespace tokendraw::guide
