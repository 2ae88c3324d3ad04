#include "guide/grammar/rule_writer.h"

#include <algorithm>

#include "guide/grammar/guide_error.h"

namespace tokendraw::guide {
namespace {

constexpr std::size_t kMaxStates = 4096;
constexpr std::int64_t kMaxWideStates = 400;
// Up to here each length has a state. xgrammar's own count is slow within a token of its end.
constexpr std::int64_t kShortString = 128;
constexpr std::int64_t kLowestLoweredMax = 64;

// A state is wide if one edge takes the common letters, for which s and t stand. xgrammar tries
// most of the vocabulary in each wide state, so their number sets the time to compile.
bool is_cheap(const Dfa& automaton) {
  const auto is_wide = [](const Dfa::State& state) {
    return std::ranges::any_of(state.edges, [](const auto& edge) {
      return edge.first.contains('s') && edge.first.contains('t');
    });
  };
  return std::ranges::count_if(automaton.states, is_wide) <= kMaxWideStates;
}

// What JSON lets stand for itself in a string.
CharSet unescaped_chars() { return ~CharSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}; }

}  // namespace

Rule RuleWriter::json_string(Language language, std::int64_t min_length, std::int64_t max_length) {
  const std::tuple key{language, min_length, max_length};
  if (const auto known = strings_.find(key); known != strings_.end()) return known->second;
  const Rule rule = rules_.add();
  rules_.allow(rule, {terminal("\""), string_rest(language, min_length, max_length)});
  return strings_[key] = rule;
}

// With every escape that JSON has, but for half a surrogate pair.
Rule RuleWriter::any_string_rest() {
  if (any_string_rest_) return *any_string_rest_;
  const Rule rest = rules_.add();
  const Rule escape = rules_.add();
  rules_.allow(rest, {terminal("\"")});
  rules_.allow(rest, {terminal(unescaped_chars()), rest});
  rules_.allow(rest, {terminal("\\"), escape});
  const std::string hex = " [0-9a-fA-F]";
  for (const std::string& tail :
       {std::string(R"(["\\/bfnrt])"), R"("u" [0-9a-cefA-CEF])" + hex + hex + hex,
        R"("u" [dD] [0-7])" + hex + hex,
        R"("u" [dD] [89abAB])" + hex + hex + R"( "\\u" [dD] [c-fC-F])" + hex + hex}) {
    rules_.allow(escape, {tail, rest});
  }
  return *(any_string_rest_ = rest);
}

Rule RuleWriter::string_rest(Language language, std::int64_t min_length, std::int64_t max_length) {
  const auto up_to = [&](std::int64_t max) {
    return languages_.intersect({language, languages_.lengths(min_length, max)});
  };
  if (min_length > kMaxCount) throw GuideError("a minimum above 1000000 cannot be enforced");
  if (max_length != kUnbounded) max_length = std::min(max_length, kMaxCount);
  if (up_to(max_length) == Language::anything) return any_string_rest();
  if (max_length == kUnbounded || max_length <= kLowestLoweredMax) {
    return write(up_to(max_length), Form::json_closed);
  }
  const auto unlimited = languages_.automaton(up_to(kUnbounded), kMaxStates);
  if (language == Language::anything) {
    const bool counts = max_length > kShortString && min_length <= kMaxWideStates / 2;
    return counts ? counted_rest(*unlimited, max_length)
                  : write(up_to(max_length), Form::json_closed);
  }
  if (unlimited && unlimited->longest() <= max_length) {
    return write(*unlimited, Form::json_closed, states_);
  }
  const std::int64_t least = std::max(min_length, kLowestLoweredMax);
  for (std::int64_t max = std::min<std::int64_t>(max_length, kMaxStates); max > least;
       max = max * 3 / 4) {
    const auto automaton = languages_.automaton(up_to(max), kMaxStates);
    if (automaton && is_cheap(*automaton)) return write(*automaton, Form::json_closed, states_);
    const std::int64_t wait = unlimited ? unlimited->longest_to_accept() : kUnbounded;
    if (wait < max_length - least) return counted_rest(*unlimited, max_length - wait);
  }
  return write(up_to(std::min(least, max_length)), Form::json_closed);
}

// Leaves the count to xgrammar. It counts the escaped text, which is no shorter than the value, and
// goes past `limit` only while the automaton does not accept.
Rule RuleWriter::counted_rest(const Dfa& automaton, std::int64_t limit) {
  const Rule body = rules_.add();
  const Rule rest = rules_.add();
  Written own;  // A match of a shared rule under another's count would complete this one too.
  rules_.allow(body, {write(automaton, Form::json, own)});
  rules_.set_max_chars(body, limit);
  rules_.allow(rest, {body, terminal("\"")});
  return rest;
}

Rule RuleWriter::write(Language language, Form form) {
  if (const auto known = states_.find({language, form}); known != states_.end())
    return known->second;
  const auto automaton = languages_.automaton(language, kMaxStates);
  if (automaton && (is_cheap(*automaton) || !is_plain(language)))
    return write(*automaton, form, states_);
  const Rule rule = rules_.add();
  rules_.allow(rule, {write_term(language, form), terminal(form == Form::json_closed ? "\"" : "")});
  return states_[{language, form}] = rule;
}

// A state that is in `written` keeps its rule.
Rule RuleWriter::write(const Dfa& automaton, Form form, Written& written) {
  if (automaton.states.empty()) return rules_.add();
  std::vector<Rule> states;
  std::vector<std::size_t> unwritten;
  for (const Dfa::State& state : automaton.states) {
    const auto [named, is_new] = written.try_emplace({state.rest, form});
    if (is_new) {
      named->second = rules_.add();
      unwritten.push_back(states.size());
    }
    states.push_back(named->second);
  }
  for (const std::size_t i : unwritten) {
    const Dfa::State& state = automaton.states[i];
    if (state.accepts) rules_.allow(states[i], {terminal(form == Form::json_closed ? "\"" : "")});
    for (const auto& [set, next] : state.edges) allow_chars(states[i], set, form, {states[next]});
  }
  return states[0];
}

// Whether write_term() can take it: it has no intersection, complement or multiple.
bool RuleWriter::is_plain(Language language) const {
  std::set<Language> seen{language};
  for (std::vector<Language> pending{language}; !pending.empty();) {
    const Languages::Term& term = languages_.term(pending.back());
    pending.pop_back();
    if (term.kind > Languages::Term::Kind::unite) return false;
    for (const Language part : term.parts) {
      if (seen.insert(part).second) pending.push_back(part);
    }
  }
  return true;
}

// Follows the expression itself, and leaves counting to xgrammar. Its masks take longer.
Rule RuleWriter::write_term(Language language, Form form) {
  using enum Languages::Term::Kind;
  if (const auto known = terms_.find({language, form}); known != terms_.end()) return known->second;
  const Languages::Term& term = languages_.term(language);
  const Rule rule = rules_.add();
  if (term.kind == chars) {
    // xgrammar repeats a single class far faster than a choice, so a wide one goes without escapes.
    const bool drops_escapes = form != Form::plain && term.chars.contains('t');
    const CharSet set = drops_escapes ? term.chars & unescaped_chars() : term.chars;
    allow_chars(rule, set & ~CharSet{{0xD800, 0xDFFF}}, form, {});
  } else if (term.kind == repeat) {
    rules_.allow(rule, {{write_term(term.parts[0], form), term.min, term.max}});
  } else if (term.kind == unite) {
    for (const Language part : term.parts) rules_.allow(rule, {write_term(part, form)});
  } else if (term.kind == concat) {
    std::vector<Symbol> sequence;
    sequence.reserve(term.parts.size());
    for (const Language part : term.parts) sequence.emplace_back(write_term(part, form));
    rules_.allow(rule, std::move(sequence));
  } else {
    throw GuideError("enforcing it would take too many states");
  }
  return terms_[{language, form}] = rule;
}

// In JSON each character gets only one of its escapes, so keys that differ as text differ as
// values.
void RuleWriter::allow_chars(Rule rule, const CharSet& set, Form form,
                             const std::vector<Symbol>& then) {
  const auto allow = [&](std::string ebnf) {
    std::vector<Symbol> sequence{std::move(ebnf)};
    sequence.insert(sequence.end(), then.begin(), then.end());
    rules_.allow(rule, std::move(sequence));
  };
  const CharSet raw = form == Form::plain ? set : set & unescaped_chars();
  if (!raw.empty()) allow(terminal(raw));
  if (raw == set) return;

  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  CharSet letters;
  for (std::size_t i = 0; i < kEscaped.size(); ++i) {
    if (set.contains(kEscaped[i])) letters = letters | CharSet::of(kLetters[i]);
  }
  if (!letters.empty()) allow(terminal("\\") + " " + terminal(letters));
  // The other control characters cost states, so they are there only if nothing else will do.
  if (letters.empty() && raw.empty()) {
    const char32_t control = set.ranges()[0].first;
    allow(terminal(std::string("\\u00") + "01"[control / 16] + "0123456789abcdef"[control % 16]));
  }
}

}  // namespace tokendraw::guide
