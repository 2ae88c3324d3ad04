#include "guide/match/cursor.h"

#include "guide/match/vocabulary.h"
#include "text/utf8.h"

namespace tokendraw::guide {

bool Cursor::read(Automaton& automaton, char32_t character) {
  state = automaton.next(automaton.edges(state), character);
  const bool is_bracket = character == '[' || character == '{';
  return state != State::dead &&
         values.read(character, is_bracket && automaton.has_mark(state, Frame::distinct));
}

bool Cursor::read(Automaton& automaton, std::string_view bytes) {
  automaton.languages().spend(bytes.size());
  Utf8State utf8 = Utf8State::between;
  for (const char byte : partial) utf8 = utf8_step(utf8, byte);
  for (const char byte : bytes) {
    partial += byte;
    utf8 = utf8_step(utf8, byte);
    if (utf8 == Utf8State::invalid) return false;
    if (utf8 != Utf8State::between) continue;
    if (!read(automaton, code_point(partial))) return false;
    partial.clear();
  }
  return true;
}

bool Cursor::can_go_on(Automaton& automaton) const {
  if (!partial.empty()) return can_go_on(automaton, *characters_starting(partial));
  return !values.may_repeat() || can_go_on(automaton, {0, kLastCharacter});
}

// Follows the earlier values until the automaton allows a character that leaves them all.
bool Cursor::can_go_on(Automaton& automaton, CharSet::Range next) const {
  if (!values.may_repeat()) return automaton.takes_any(automaton.edges(state), next);
  for (std::vector<Cursor> open{*this}; !open.empty(); next = {0, kLastCharacter}) {
    const Cursor from = std::move(open.back());
    open.pop_back();
    // Between values whitespace is never needed, and tells no two apart.
    if (!from.values.is_in_string()) next.first = std::max<char32_t>(next.first, ' ' + 1);
    Automaton::Edges& edges = automaton.edges(from.state);
    for (char32_t character = next.first; character <= next.second; ++character) {
      automaton.languages().spend(16);
      if (is_surrogate(character)) continue;
      if (automaton.next(edges, character) == State::dead) {
        character = edges.range(edges.edge_of(character)).second;
      } else if (Cursor to = from; to.read(automaton, character)) {
        if (!to.values.may_repeat()) return true;
        open.push_back(std::move(to));
      }
    }
  }
  return false;
}

}  // namespace tokendraw::guide
