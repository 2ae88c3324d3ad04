#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

#include "kernels/noise.h"
#include "tokendraw/draft.h"

namespace tokendraw {

NgramDrafter::NgramDrafter(std::size_t shortest_match, std::size_t longest_match)
    : shortest_match_(shortest_match), longest_match_(longest_match) {
  if (shortest_match >= 1 && shortest_match <= longest_match && longest_match <= 16) return;
  throw std::invalid_argument(
      "NgramDrafter: needs 1 <= shortest_match <= longest_match <= 16, got " +
      std::to_string(shortest_match) + " and " + std::to_string(longest_match));
}

// Hashes are not checked against the text: a collision costs one wrong guess.
void NgramDrafter::append(TokenId token) {
  const bool still_matches = match_end_ > 0 && tokens_[match_end_] == token;
  match_end_ = still_matches ? match_end_ + 1 : 0;
  match_length_ = still_matches ? match_length_ + 1 : 0;
  tokens_.push_back(token);

  const std::size_t end = tokens_.size();
  std::uint64_t hash = 0;
  for (std::size_t size = 1; size <= std::min(longest_match_, end); ++size) {
    hash = noise::bits(hash, static_cast<std::uint32_t>(tokens_[end - size]));
    if (size < shortest_match_) continue;
    std::size_t earlier = std::exchange(output_index_[hash], end);
    if (size < match_length_) continue;
    if (earlier == 0 && prompt_index_ && prompt_index_->contains(hash)) {
      earlier = prompt_index_->at(hash);
    }
    if (earlier == 0) continue;
    match_end_ = earlier;
    match_length_ = size;
  }
}

void NgramDrafter::append(std::span<const TokenId> tokens) {
  const bool is_prompt = tokens_.empty();
  for (const TokenId token : tokens) append(token);
  if (is_prompt) prompt_index_ = std::make_shared<const Index>(std::exchange(output_index_, {}));
}

std::vector<TokenId> NgramDrafter::propose(std::size_t count) const {
  if (match_end_ == 0 || match_end_ == tokens_.size()) return {};
  // A copy that runs into the end of the text goes on into its own tokens.
  const std::size_t period = tokens_.size() - match_end_;
  std::vector<TokenId> draft(count);
  for (std::size_t i = 0; i < count; ++i) draft[i] = tokens_[match_end_ + i % period];
  return draft;
}

}  // namespace tokendraw
