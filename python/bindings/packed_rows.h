// Rows that the CPU would draw, as the arguments of tokendraw.ops that draw the same.
#pragma once

#include <span>

#include "tokendraw/sampler.h"
#include "values.h"

namespace tokendraw::python {

// Each tensor by name, as its bytes, its dtype's name and its width, which is 0 for one dimension.
// Those that are neutral are left out. The widest types come first, so that all stay aligned when
// laid end to end. Each sequence has `steps` rows.
nb::dict pack_arrays(std::span<const RowParams> rows, std::size_t steps);

// The arguments that are not tensors. Refuses rows that differ in them.
nb::dict pack_options(std::span<const RowParams> rows);

}  // namespace tokendraw::python
