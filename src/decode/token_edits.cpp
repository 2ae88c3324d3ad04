#include "decode/token_edits.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "decode/rules.h"
#include "kernels/penalty_math.h"

namespace tokendraw::decode {

TokenEdits::TokenEdits(const SamplingParams& params, std::span<const TokenEdit> bias,
                       std::span<const TokenId> prompt, std::size_t vocab_size)
    : repetition_(std::max(saturate(params.repetition_penalty.value_or(1)),
                           std::numeric_limits<float>::min())),
      presence_(params.presence_penalty.value_or(0)),
      frequency_(params.frequency_penalty.value_or(0)),
      bias_count_(bias.size()),
      edits_(bias.begin(), bias.end()) {
  if (!has_penalties()) return;
  if (repetition_ >= 1 && presence_ >= 0 && frequency_ >= 0) seen_.resize(mask_words(vocab_size));
  count_prompt(prompt, params.prompt_ignore_length.value_or(0));
}

void TokenEdits::count(TokenId token) {
  edits_.resize(bias_count_ + (only_lowers() ? 0 : ids_.size()));
  if (has_penalties()) see(token, true);
}

void TokenEdits::ban(TokenId token) {
  edits_.push_back({.token = token, .offset = -std::numeric_limits<float>::infinity()});
}

void TokenEdits::count_prompt(std::span<const TokenId> prompt, std::size_t ignored) {
  // The repetition penalty sees the whole prompt, the others only what is not ignored.
  std::vector<std::pair<TokenId, bool>> tokens;
  for (std::size_t i = repetition_ == 1 ? ignored : 0; i < prompt.size(); ++i) {
    tokens.emplace_back(prompt[i], i >= ignored);
  }
  std::sort(tokens.begin(), tokens.end());
  for (const auto& [token, is_counted] : tokens) see(token, is_counted);
}

void TokenEdits::see(TokenId token, bool is_counted) {
  const auto found = std::ranges::lower_bound(ids_, token);
  const auto place = found - ids_.begin();
  if (found == ids_.end() || *found != token) {
    ids_.insert(found, token);
    counts_.insert(counts_.begin() + place, 0);
    if (only_lowers()) {
      allow(seen_, token);
      offsets_.insert(offsets_.begin() + place, 0);
    } else {
      edits_.insert(edits_.begin() + bias_count_ + place, {token, repetition_});
    }
  }
  if (!is_counted) return;
  float& offset = only_lowers() ? offsets_[place] : edits_[bias_count_ + place].offset;
  offset = kernels::penalty_offset(presence_, frequency_, ++counts_[place]);
}

}  // namespace tokendraw::decode
