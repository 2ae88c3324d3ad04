// The engine's output as Python values: a dict for each chunk, with NumPy arrays for logits.
#pragma once

#include "tokendraw/chat.h"
#include "values.h"

namespace tokendraw::python {

// A chunk of a stream as plain Python values, for tokendraw._outputs to gather.
nb::dict to_python(Output chunk, std::size_t vocab_size, ReplyReader& reader);

// A NumPy array that owns these values. A `width` of 0 gives one dimension.
nb::object to_numpy(std::vector<float> values, std::size_t width);

}  // namespace tokendraw::python
