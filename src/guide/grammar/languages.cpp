#include "guide/grammar/languages.h"

#include <algorithm>

#include "guide/grammar/guide_error.h"

namespace tokendraw::guide {
namespace {

using TermKind = Languages::Term::Kind;

constexpr std::size_t kMaxTerms = 500'000;

// Drops the states that lead to no accepting one.
Dfa trimmed(Dfa automaton) {
  auto& states = automaton.states;
  std::vector<std::vector<std::size_t>> sources(states.size());
  std::vector<std::size_t> pending;
  for (std::size_t state = 0; state < states.size(); ++state) {
    if (states[state].accepts) pending.push_back(state);
    for (const auto& edge : states[state].edges) sources[edge.second].push_back(state);
  }
  std::map<std::size_t, std::size_t> live;
  while (!pending.empty()) {
    const std::size_t state = pending.back();
    pending.pop_back();
    if (!live.emplace(state, 0).second) continue;
    pending.insert(pending.end(), sources[state].begin(), sources[state].end());
  }
  Dfa result;
  for (auto& [state, index] : live) {
    index = result.states.size();
    result.states.push_back(std::move(states[state]));
  }
  for (auto& state : result.states) {
    std::erase_if(state.edges, [&](const auto& edge) { return !live.contains(edge.second); });
    for (auto& edge : state.edges) edge.second = live[edge.second];
  }
  return result;
}

// The most edges that can follow one another from `reached`, on through states that pass `test`.
template <class Test>
std::int64_t longest_path(const Dfa& automaton, std::set<std::size_t> reached, Test test) {
  // A path of more edges than there are states holds a loop.
  for (std::int64_t length = 0; length <= std::ssize(automaton.states); ++length) {
    std::set<std::size_t> next;
    for (const std::size_t state : reached) {
      if (!test(automaton.states[state])) continue;
      for (const auto& edge : automaton.states[state].edges) next.insert(edge.second);
    }
    if (next.empty()) return length;
    if (next == reached) break;
    reached = std::move(next);
  }
  return kUnbounded;
}

}  // namespace

std::int64_t Dfa::longest() const {
  return states.empty() ? 0 : longest_path(*this, {0}, [](const State&) { return true; });
}

std::int64_t Dfa::longest_to_accept() const {
  std::set<std::size_t> all;
  while (all.size() < states.size()) all.insert(all.size());
  return longest_path(*this, std::move(all), [](const State& state) { return !state.accepts; });
}

Languages::Languages() {
  intern({TermKind::unite});
  intern({TermKind::concat});
  // These are the enum's three values. `anything` repeats Language{3}, which is interned next.
  intern({TermKind::repeat, {Language{3}}, 0, kUnbounded});
  chars(CharSet::all());
}

Language Languages::intern(Term term) {
  const auto [named, is_new] =
      interned_.try_emplace(std::move(term), static_cast<Language>(entries_.size()));
  if (!is_new) return named->second;
  const Term& stored = named->first;
  const auto accepts_empty = [this](Language part) { return entry(part).accepts_empty; };
  bool empty = false;
  switch (stored.kind) {
    case TermKind::chars:
      break;
    case TermKind::concat:
    case TermKind::intersect:
      empty = std::ranges::all_of(stored.parts, accepts_empty);
      break;
    case TermKind::unite:
      empty = std::ranges::any_of(stored.parts, accepts_empty);
      break;
    case TermKind::complement:
      empty = !accepts_empty(stored.parts[0]);
      break;
    case TermKind::repeat:
    case TermKind::multiple:
      empty = stored.min == 0;
      break;
  }
  entries_.push_back({&stored, empty});
  if (entries_.size() > kMaxTerms) throw GuideError("the patterns are too complex");
  return named->second;
}

Language Languages::chars(const CharSet& set) {
  return set.empty() ? Language::nothing : intern({.kind = TermKind::chars, .chars = set});
}

Language Languages::literal(std::string_view text) {
  const std::u32string characters = decode_utf8(text);
  Language result = Language::empty_text;
  for (auto character = characters.rbegin(); character != characters.rend(); ++character) {
    result = concat(chars(CharSet::of(*character)), result);
  }
  return result;
}

Language Languages::concat(Language head, Language tail) {
  if (head == Language::nothing || tail == Language::nothing) return Language::nothing;
  if (head == Language::empty_text) return tail;
  if (tail == Language::empty_text) return head;
  if (tail == Language::anything && entry(head).accepts_empty) return tail;
  const Term& first = term(head);
  if (first.kind == TermKind::concat) return concat(first.parts[0], concat(first.parts[1], tail));
  return intern({TermKind::concat, {head, tail}});
}

Language Languages::repeat(Language part, std::int64_t min, std::int64_t max) {
  if (min > max) return Language::nothing;
  if (max == 0 || part == Language::empty_text) return Language::empty_text;
  if (part == Language::nothing) return min == 0 ? Language::empty_text : part;
  if (min == 1 && max == 1) return part;
  return intern({TermKind::repeat, {part}, entry(part).accepts_empty ? 0 : min, max});
}

Language Languages::combine(TermKind kind, const std::vector<Language>& parts, Language neutral,
                            Language absorbing) {
  std::set<Language> flat;
  for (const Language part : parts) {
    if (part == absorbing) return absorbing;
    if (term(part).kind == kind) {
      flat.insert(term(part).parts.begin(), term(part).parts.end());
    } else if (part != neutral) {
      flat.insert(part);
    }
  }
  if (flat.size() < 2) return flat.empty() ? neutral : *flat.begin();
  return intern({kind, {flat.begin(), flat.end()}});
}

Language Languages::unite(const std::vector<Language>& parts) {
  return combine(TermKind::unite, parts, Language::nothing, Language::anything);
}

Language Languages::intersect(const std::vector<Language>& parts) {
  return combine(TermKind::intersect, parts, Language::anything, Language::nothing);
}

Language Languages::complement(Language part) {
  if (part == Language::nothing) return Language::anything;
  if (part == Language::anything) return Language::nothing;
  if (term(part).kind == TermKind::complement) return term(part).parts[0];
  return intern({TermKind::complement, {part}});
}

Language Languages::lengths(std::int64_t min, std::int64_t max) {
  return repeat(chars(CharSet::all()), min, max);
}

Language Languages::multiples_of(std::int64_t divisor) {
  return intern({TermKind::multiple, {}, 0, divisor, {{'0', '9'}}});
}

Language Languages::derivative(Language language, char32_t character) {
  const std::uint64_t key = static_cast<std::uint64_t>(language) << 32 | character;
  if (const auto known = derivatives_.find(key); known != derivatives_.end()) return known->second;
  const Language result = derive(term(language), character);
  return derivatives_[key] = result;
}

// (a|b)c becomes ac|bc, so that equal states get equal terms.
Language Languages::distribute(Language head, Language tail) {
  if (term(head).kind != TermKind::unite) return concat(head, tail);
  std::vector<Language> parts = term(head).parts;
  for (Language& part : parts) part = concat(part, tail);
  return unite(parts);
}

Language Languages::derive(const Term& term, char32_t character) {
  const auto each = [&] {
    std::vector<Language> parts = term.parts;
    for (Language& part : parts) part = derivative(part, character);
    return parts;
  };
  switch (term.kind) {
    case TermKind::chars:
      return term.chars.contains(character) ? Language::empty_text : Language::nothing;
    case TermKind::concat: {
      if (term.parts.empty()) return Language::nothing;
      const Language within = distribute(derivative(term.parts[0], character), term.parts[1]);
      if (!entry(term.parts[0]).accepts_empty) return within;
      return unite({within, derivative(term.parts[1], character)});
    }
    case TermKind::repeat:
      return distribute(each()[0], repeat(term.parts[0], std::max<std::int64_t>(term.min - 1, 0),
                                          term.max == kUnbounded ? kUnbounded : term.max - 1));
    case TermKind::unite:
      return unite(each());
    case TermKind::intersect:
      return intersect(each());
    case TermKind::complement:
      return complement(each()[0]);
    case TermKind::multiple:
      if (!term.chars.contains(character)) break;
      return intern(
          {term.kind, {}, (term.min * 10 + (character - '0')) % term.max, term.max, term.chars});
  }
  return Language::nothing;
}

bool Languages::matches(Language language, std::string_view text) {
  for (const char32_t character : decode_utf8(text)) language = derivative(language, character);
  return entry(language).accepts_empty;
}

// The characters at which the derivative may differ from that of the character before.
void Languages::find_cuts(Language language, std::set<char32_t>& cuts) const {
  const Term& found = term(language);
  for (const auto& [first, last] : found.chars.ranges()) cuts.insert({first, last + 1});
  if (found.kind == TermKind::multiple) {
    for (char32_t digit = '1'; digit <= '9'; ++digit) cuts.insert(digit);
  }
  for (const Language part : found.parts) {
    find_cuts(part, cuts);
    if (found.kind == TermKind::concat && !entry(part).accepts_empty) break;
  }
}

std::optional<Dfa> Languages::automaton(Language language, std::size_t max_states) {
  constexpr char32_t kFirstSurrogate = 0xD800;
  Dfa result;
  std::vector<Language> found{language};
  std::unordered_map<Language, std::size_t> indices{{language, 0}};
  while (result.states.size() < found.size()) {
    if (found.size() > max_states) return std::nullopt;
    const Language state = found[result.states.size()];
    std::set<char32_t> cuts{0, kFirstSurrogate, 0xE000, kLastCharacter + 1};
    find_cuts(state, cuts);
    std::map<std::size_t, CharSet> edges;
    for (auto cut = cuts.begin(); *cut <= kLastCharacter; ++cut) {
      const bool is_surrogate = kFirstSurrogate <= *cut && *cut < 0xE000;
      const Language next = is_surrogate ? Language::nothing : derivative(state, *cut);
      if (next == Language::nothing) continue;
      const auto [index, is_new] = indices.try_emplace(next, found.size());
      if (is_new) found.push_back(next);
      edges[index->second].add({*cut, *std::next(cut) - 1});
    }
    result.states.push_back({state, entry(state).accepts_empty});
    for (auto& [next, set] : edges) result.states.back().edges.emplace_back(std::move(set), next);
  }
  return trimmed(std::move(result));
}

}  // namespace tokendraw::guide
