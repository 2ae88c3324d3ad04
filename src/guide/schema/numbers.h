// A schema's numbers, with their bounds and `multipleOf`, as a regular language.
#pragma once

#include "guide/schema/shape.h"

namespace tokendraw::guide {

// The JSON texts of the numbers that `shape` allows.
Language number_language(Languages& languages, const Shape& shape, Spellings spellings);

// The same with one text for each number.
Language shortest_numbers(Languages& languages, const Shape& shape);

}  // namespace tokendraw::guide
