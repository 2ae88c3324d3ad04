// The checks of a call and of its rows, shared by the CPU kernel and the reference.
#pragma once

#include "tokendraw/sampler.h"

namespace tokendraw::kernels {

// Throws std::invalid_argument for a fault in the call as a whole.
void check_batch(const LogitsView& logits, std::size_t rows, std::size_t results);

// Whether the row at `index` is fit to run. Single edits are checked as they are applied.
bool is_valid(const LogitsView& logits, std::size_t index, const RowParams& row);
bool is_valid(const LogitsView& logits, std::size_t index, const CandidateRow& row);

}  // namespace tokendraw::kernels
