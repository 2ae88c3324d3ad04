#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "guide/grammar/languages.h"
#include "guide/grammar/rules.h"

namespace tokendraw::guide {

// Writes regular languages as rules, one for each state of an automaton: xgrammar then knows nearly
// all of every mask before the first token. Its methods throw GuideError if that takes too many
// states.
class RuleWriter {
 public:
  RuleWriter(Languages& languages, GrammarRules& rules) : languages_(languages), rules_(rules) {}

  Rule text(Language language) { return write(language, Form::plain); }

  // A JSON string, quotes and all, whose value is in `language` and has so many characters. A
  // maximum that would take too many states beside a pattern is lowered.
  Rule json_string(Language language, std::int64_t min_length = 0,
                   std::int64_t max_length = kUnbounded);

 private:
  enum class Form {
    plain,
    json,         // Escaped as in a JSON string.
    json_closed,  // With the closing quote too, so that few tokens run past the end of the rules.
  };
  using Written = std::map<std::pair<Language, Form>, Rule>;

  // A string's "rest" is all of it after the opening quote.
  Rule any_string_rest();
  Rule string_rest(Language language, std::int64_t min_length, std::int64_t max_length);
  Rule counted_rest(const Dfa& automaton, std::int64_t limit);
  Rule write(Language language, Form form);
  Rule write(const Dfa& automaton, Form form, Written& written);
  bool is_plain(Language language) const;
  Rule write_term(Language language, Form form);
  void allow_chars(Rule rule, const CharSet& set, Form form, const std::vector<Symbol>& then);

  Languages& languages_;
  GrammarRules& rules_;
  std::optional<Rule> any_string_rest_;
  std::map<std::tuple<Language, std::int64_t, std::int64_t>, Rule> strings_;
  Written states_;
  Written terms_;
};

}  // namespace tokendraw::guide
