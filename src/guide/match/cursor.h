// A sequence's place in a guide: the automaton's state, with the JSON values that it must not
// repeat.
#pragma once

#include <string>

#include "guide/match/automaton.h"
#include "guide/match/distinct_values.h"

namespace tokendraw::guide {

// The threads that lie in the same containers of distinct values.
struct Branch {
  State state;
  DistinctValues values;

  // Adds what it becomes, if anything: a bracket may open such a container for only some threads.
  void read(Automaton& automaton, char32_t character, std::vector<Branch>& after) &&;

  // Whether the text can be completed with one of these characters next. The automaton alone cannot
  // tell that a value has no ending left but those of earlier ones.
  bool can_go_on(Automaton& automaton, CharSet::Range next) const;
  bool can_go_on(Automaton& automaton) const {
    return !values.may_repeat() || can_go_on(automaton, {0, kLastCharacter});
  }
};

// Nearly always it has one branch, and with none it is dead.
struct Cursor {
  std::vector<Branch> branches;
  std::string partial;  // The first bytes of a character.

  // Returns whether the text can still be completed.
  bool read(Automaton& automaton, std::string_view bytes);

  // Joins the branch to one with the same values, so that branches do not multiply.
  void add(Automaton& automaton, Branch branch);
};

}  // namespace tokendraw::guide
