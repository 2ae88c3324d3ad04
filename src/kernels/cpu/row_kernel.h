// The CPU kernel: draws one checked row, on the best vector instructions that the processor has.
//
// The row is read once, for the maximum of each block of 128 logits. After that a block is opened,
// which means read again with its edits applied, only if its maximum shows that it could matter.
// Each filter comes down to a floor: the least logit that it keeps.
//
//   scan-inl.h, row-inl.h     the block maxima, and opening a block
//   total-inl.h               the softmax's denominator, in the same pass if a report needs it
//   mass-inl.h                softmax weights and their sums
//   threshold-inl.h           the floors of top-k and top-p
//   bounds-inl.h              bounds on top-p's total, with which a draw avoids those floors
//   race-inl.h, draw-inl.h    the Gumbel-max draw among the tokens that reach the floor
//   band-inl.h                top-n-sigma, typical-p and XTC, which narrow the row before the draw
//   report-inl.h              logprobs, ranks and probabilities
#pragma once

#include "kernels/cpu/scratch.h"
#include "tokendraw/sampler.h"

namespace tokendraw::kernels {

struct RawRow {
  const void* data;
  DType dtype;
  std::size_t size;
};

RowResult run_row(const RawRow& logits, const RowParams& params, Scratch& scratch);
CandidateResult run_row(const RawRow& logits, const CandidateRow& request, Scratch& scratch);
const char* target_name();

}  // namespace tokendraw::kernels
