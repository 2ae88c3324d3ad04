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
class Speller {
 public:
  Speller(Languages& languages, Rules& rules) : languages_(languages), rules_(rules) {}

  Rule text(Language language) { return spell(language, Form::plain); }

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
  using Names = std::map<std::pair<Language, Form>, Rule>;

  Rule any_string_rest();
  Rule string_rest(Language language, std::int64_t min_length, std::int64_t max_length);
  Rule counted_rest(const Automaton& automaton, std::int64_t limit);
  Rule spell(Language language, Form form);
  Rule spell(const Automaton& automaton, Form form, Names& names);
  bool is_plain(Language language) const;
  Rule spell_term(Language language, Form form);
  void allow_chars(Rule rule, const CharSet& set, Form form, const std::vector<Symbol>& then);

  Languages& languages_;
  Rules& rules_;
  std::optional<Rule> any_string_rest_;
  std::map<std::tuple<Language, std::int64_t, std::int64_t>, Rule> strings_;
  Names states_;
  Names terms_;
};

}  // namespace tokendraw::guide
