#include "decode/token_edits.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "decode/rules.h"
#include "kernels/penalty_math.h"
#include "kernels/row_math.h"

namespace tokendraw::decode {

TokenEdits::TokenEdits(const SamplingParams& params, std::span<const TokenEdit> bias,
                       std::span<const TokenId> prompt, std::size_t vocab_size)
    : repetition_(std::max(saturate(params.repetition_penalty.value_or(1)),
                           std::numeric_limits<float>::min())),
      presence_(params.presence_penalty.value_or(0)),
      frequency_(params.frequency_penalty.value_or(0)),
      window_(window_of(params.repeat_last_n)),
      ignored_(std::min<std::size_t>(params.prompt_ignore_length.value_or(0), prompt.size())),
      bias_count_(bias.size()),
      edits_(bias.begin(), bias.end()) {
  if (!has_penalties()) return;
  if (repetition_ >= 1 && presence_ >= 0 && frequency_ >= 0) seen_.resize(mask_words(vocab_size));
  count_prompt(prompt);
}

void TokenEdits::count(TokenId token) {
  edits_.resize(bias_count_ + (only_lowers() ? 0 : ids_.size()));
  for (const std::size_t place : lowered_) update_offset(place);
  lowered_.clear();
  if (has_penalties()) see(token, true);
}

void TokenEdits::forget(const TokenHistory& text) {
  if (!has_window() || text.size() <= window_) return;
  const std::size_t position = text.size() - window_ - 1;
  const bool is_counted = position >= ignored_;
  if (!is_counted && repetition_ == 1) return;  // It was never seen.
  const TokenId token = text[position];
  const std::size_t place = place_of(token);
  counts_[place].counted -= is_counted ? 1 : 0;
  if (--counts_[place].all > 0) return update_offset(place);
  ids_.erase(ids_.begin() + place);
  counts_.erase(counts_.begin() + place);
  if (only_lowers()) {
    forbid(seen_, token);
    offsets_.erase(offsets_.begin() + place);
  } else {
    edits_.erase(edits_.begin() + bias_count_ + place);
  }
}

// The kernel applies seen_ after edits_, so for a token in seen_ the offset must join its penalty.
void TokenEdits::lower(TokenId token, float offset) {
  if (!only_lowers() || !kernels::is_allowed(seen_.data(), token)) {
    return edits_.push_back({.token = token, .offset = offset});
  }
  const std::size_t place = place_of(token);
  offsets_[place] = saturate(static_cast<double>(offsets_[place]) + offset);
  lowered_.push_back(place);
}

void TokenEdits::count_prompt(std::span<const TokenId> prompt) {
  const std::size_t start = prompt.size() - std::min(prompt.size(), window_);
  std::vector<std::pair<TokenId, bool>> tokens;
  for (std::size_t i = std::max(start, repetition_ == 1 ? ignored_ : 0); i < prompt.size(); ++i) {
    tokens.emplace_back(prompt[i], i >= ignored_);
  }
  std::sort(tokens.begin(), tokens.end());
  for (const auto& [token, is_counted] : tokens) see(token, is_counted);
}

std::size_t TokenEdits::place_of(TokenId token) const {
  return std::ranges::lower_bound(ids_, token) - ids_.begin();
}

void TokenEdits::see(TokenId token, bool is_counted) {
  const std::size_t place = place_of(token);
  if (place == ids_.size() || ids_[place] != token) {
    ids_.insert(ids_.begin() + place, token);
    counts_.insert(counts_.begin() + place, Counts{});
    if (only_lowers()) {
      allow(seen_, token);
      offsets_.insert(offsets_.begin() + place, 0);
    } else {
      edits_.insert(edits_.begin() + bias_count_ + place, {token, repetition_});
    }
  }
  ++counts_[place].all;
  counts_[place].counted += is_counted ? 1 : 0;
  update_offset(place);
}

void TokenEdits::update_offset(std::size_t place) {
  float& offset = only_lowers() ? offsets_[place] : edits_[bias_count_ + place].offset;
  offset = kernels::penalty_offset(presence_, frequency_, counts_[place].counted);
}

}  // namespace tokendraw::decode
