#pragma once

#include <string>

#include "guide/match/automaton.h"
#include "guide/match/distinct_values.h"

namespace tokendraw::guide {

// A place in a guide. A read that returns false leaves it of no use.
struct Cursor {
  State state = State::start;
  std::string partial;  // The first bytes of a character.
  DistinctValues values;

  bool read(Automaton& automaton, char32_t character);
  bool read(Automaton& automaton, std::string_view bytes);

  // Whether the text can still be completed. The automaton alone cannot tell that a value has no
  // ending left but those of earlier ones.
  bool can_go_on(Automaton& automaton) const;
  // The same, where the next character must be one of these.
  bool can_go_on(Automaton& automaton, CharSet::Range next) const;
};

}  // namespace tokendraw::guide
