// The distribution that a row was drawn from, for the launches that follow the draw.
#pragma once

#include "kernels/cuda/edits.h"
#include "kernels/cuda/mass.h"

namespace tokendraw::cuda {

// It works each probability out from the logit, so nothing has to hold a row of them. All are 0 for
// a row that failed.
class RowProbs {
 public:
  // Once for a block, as use_edits.
  TOKENDRAW_DEVICE RowProbs(const Input& input, const Plan& plan, const Place& place,
                            const Kept& kept)
      : kept_(kept),
        row_(find_drawn_row(input, plan, place, kept_)),
        weights_(row_, kept.temperature),
        scale_(static_cast<float>(1 / kept.total)) {}

  TOKENDRAW_DEVICE float of_token(std::uint32_t token) const {
    return of(token, kept_.floor < kInfinity ? row_.logit(token) : -kInfinity);
  }

  // Most tiles of a filtered row hold nothing, and are not read.
  TOKENDRAW_DEVICE void of_strip(StripPlace place, float (&probs)[Strip::kSize]) const {
    const std::uint32_t tile = place.tile();
    const bool is_read = kept_.floor < kInfinity && tile < row_.tiles &&  //
                         row_.maxima[tile] >= kept_.floor;
    const Strip strip = load_strip(row_, is_read ? tile : row_.tiles);
    TOKENDRAW_UNROLL
    for (std::uint32_t i = 0; i < Strip::kSize; ++i) probs[i] = of(place.token(i), strip.logits[i]);
  }

 private:
  TOKENDRAW_DEVICE static Row find_drawn_row(const Input& input, const Plan& plan,
                                             const Place& place, Kept& kept) {
    bool is_valid = true;
    Row row = find_logits(input, plan, place.row, is_valid);
    const FoundEdits edits = find_edits(input, plan, place, is_valid);
    if (is_valid) {
      use_edits(edits, row);
    } else {
      kept = {};
    }
    row.max = kept.max;
    row.band = kept.band;
    row.is_narrowed = true;
    return row;
  }

  TOKENDRAW_DEVICE float of(std::uint32_t token, float logit) const {
    if (static_cast<TokenId>(token) == kept_.only) return 1;
    return logit >= kept_.floor ? weights_.weight(logit) * scale_ : 0;
  }

  Kept kept_;
  Row row_;
  Weights weights_;
  float scale_;
};

}  // namespace tokendraw::cuda
