// Rules: SamplingParams, checked and turned into the masks, biases and limits that decoding reads.
// Whatever changes from token to token is in SequenceState instead.
#pragma once

#include <span>
#include <vector>

#include "decode/bad_words.h"
#include "decode/token_mask.h"
#include "tokendraw/sequence.h"

namespace tokendraw::decode {

// The nearest finite float, so that a huge bias or penalty stays a number.
float saturate(double value);

// How many last tokens a parameter such as repeat_last_n lets a rule see. SIZE_MAX stands for all.
inline std::size_t window_of(std::optional<std::int64_t> last_n) {
  return last_n >= 0 ? static_cast<std::size_t>(*last_n) : SIZE_MAX;
}

// The EOS ids in force, sorted.
std::vector<TokenId> eos_ids_of(const SamplingParams& params, const Vocabulary& vocabulary);

// The sequences of a request share one.
struct Rules {
  // Throws InvalidRequest.
  Rules(const SamplingParams& params, const Vocabulary& vocabulary, bool has_constraint);

  std::size_t vocab_size;
  Filters filters;  // Before top_p decays.
  std::uint64_t seed;

  TokenMask mask;  // Without padding ids and one-token bad words. Empty if it would allow all.
  TokenMask first_mask;  // For the first token, if token_healing narrows `mask`. Else empty.
  TokenId taken_back = -1;
  std::vector<float> dense_bias;
  std::vector<TokenEdit> sparse_bias;
  BadWords bad_words;

  std::vector<TokenId> eos_ids;      // Sorted.
  std::vector<TokenId> stop_ids;     // Sorted.
  std::vector<TokenId> end_ids;      // Both.
  bool eos_ends;                     // False under ignore_eos, unless there is a grammar.
  bool can_exhaust_grammar = false;  // Whether a complete text may find every end id banned.
  std::size_t min_tokens;            // 0 under a grammar, which alone decides when EOS may come.
  std::size_t max_tokens;

  double top_p_decay;
  double top_p_min;
  TokenId top_p_reset_id;

  const TokenMask& mask_at(std::size_t position) const {
    return position == 0 && !first_mask.empty() ? first_mask : mask;
  }

 private:
  void set_mask(const SamplingParams& params, const Vocabulary& vocabulary, bool has_constraint);
  void set_first_mask(std::span<const TokenId> ids);
  void set_bias(const SamplingParams& params);
};

}  // namespace tokendraw::decode
