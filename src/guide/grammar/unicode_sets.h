// The character sets that a pattern needs from ICU: Unicode properties and case variants.
#pragma once

#include <optional>
#include <string_view>

#include "guide/grammar/characters.h"

namespace tokendraw::guide {

// The characters that \p{name} stands for: a general category, a script, a block or a binary
// property, as in "Lu", "Greek", "Script=Han", "InArrows" and "Emoji". Nothing for any other name.
std::optional<CharSet> property_set(std::string_view name);

// `set`, and the letters that pair with its own as lower and upper case.
CharSet with_paired_cases(const CharSet& set);

// Those, and the letters that only some dialects take for the same: the Kelvin sign for k, and so
// on.
CharSet with_related_cases(const CharSet& set);

}  // namespace tokendraw::guide
