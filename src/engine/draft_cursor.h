// A sequence's place in the caller's draft. When the output departs from the draft, as an edited
// text does from its original, the cursor looks for where they meet again.
#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw::engine {

// Copies share their index.
class DraftCursor {
 public:
  explicit DraftCursor(std::span<const TokenId> draft);  // Which must outlive it.

  // Moves past the last token of `output`.
  void follow(std::span<const TokenId> output);

  // Up to `count` tokens that may come next.
  std::span<const TokenId> ahead(std::size_t count) const;

  // Whether the output so far is a proper prefix of the draft.
  bool unbroken() const { return unbroken_ && next_ < draft_.size(); }

 private:
  using Place = std::pair<TokenId, std::size_t>;

  std::size_t match_length(std::span<const TokenId> output, std::size_t position) const;

  std::span<const TokenId> draft_;
  std::shared_ptr<const std::vector<Place>> places_;  // Sorted.
  std::size_t next_ = 0;
  std::size_t anchor_ = 0;  // next_ when the match was last long enough to trust.
  bool aligned_ = true;
  bool unbroken_ = true;
};

}  // namespace tokendraw::engine
