// What Sampler computes, written plainly: it sorts the row, and works in double precision. It uses
// the same noise, so tests compare tokens as well as distributions.
#pragma once

#include "tokendraw/sampler.h"

namespace tokendraw::reference {

void sample(const LogitsView& logits, std::span<const RowParams> rows,
            std::span<RowResult> results);

void candidates(const LogitsView& logits, std::span<const CandidateRow> rows,
                std::span<CandidateResult> results);

}  // namespace tokendraw::reference
