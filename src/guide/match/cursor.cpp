#include "guide/match/cursor.h"

#include "guide/match/vocabulary.h"
#include "text/utf8.h"

namespace tokendraw::guide {

void Branch::read(Automaton& automaton, char32_t character, std::vector<Branch>& after) && {
  state = automaton.next(automaton.edges(state), character);
  if (character == '[' || character == '{') {
    const auto [opened, others] = automaton.split_at_distinct(state);
    if (opened != State::dead) {
      Branch inside{opened, values};
      if (inside.values.read(character, true)) after.push_back(std::move(inside));
    }
    state = others;
  }
  if (state != State::dead && values.read(character, false)) after.push_back(std::move(*this));
}

// Follows the earlier values until the automaton allows a character that leaves them all.
bool Branch::can_go_on(Automaton& automaton, CharSet::Range next) const {
  if (!values.may_repeat()) return automaton.takes_any(automaton.edges(state), next);
  for (std::vector<Branch> open{*this}; !open.empty(); next = {0, kLastCharacter}) {
    const Branch from = std::move(open.back());
    open.pop_back();
    // Between values whitespace is never needed, and tells no two apart.
    if (!from.values.is_in_string()) next.first = std::max<char32_t>(next.first, ' ' + 1);
    Automaton::Edges& edges = automaton.edges(from.state);
    for (char32_t character = next.first; character <= next.second; ++character) {
      automaton.languages().spend(16);
      if (is_surrogate(character)) continue;
      if (automaton.next(edges, character) == State::dead) {
        character = edges.range(edges.edge_of(character)).second;
        continue;
      }
      std::size_t added = open.size();
      Branch(from).read(automaton, character, open);
      for (; added < open.size(); ++added) {
        if (!open[added].values.may_repeat()) return true;
      }
    }
  }
  return false;
}

void Cursor::add(Automaton& automaton, Branch branch) {
  automaton.languages().spend(16 * branches.size());
  const auto same = std::ranges::find(branches, branch.values, &Branch::values);
  if (same == branches.end()) return branches.push_back(std::move(branch));
  same->state = automaton.unite(same->state, branch.state);
}

bool Cursor::read(Automaton& automaton, std::string_view bytes) {
  automaton.languages().spend(bytes.size());
  Utf8State utf8 = Utf8State::between;
  for (const char byte : partial) utf8 = utf8_step(utf8, byte);
  std::vector<Branch> after;
  for (std::size_t i = 0; i < bytes.size() && !branches.empty(); ++i) {
    partial += bytes[i];
    utf8 = utf8_step(utf8, bytes[i]);
    if (utf8 == Utf8State::invalid) branches.clear();
    if (utf8 != Utf8State::between) continue;
    for (Branch& branch : branches) std::move(branch).read(automaton, code_point(partial), after);
    branches.clear();
    for (Branch& branch : after) add(automaton, std::move(branch));
    after.clear();
    partial.clear();
  }
  std::erase_if(branches, [&](const Branch& branch) {
    return !(partial.empty() ? branch.can_go_on(automaton)
                             : branch.can_go_on(automaton, *characters_starting(partial)));
  });
  if (branches.empty()) partial.clear();
  return !branches.empty();
}

}  // namespace tokendraw::guide
