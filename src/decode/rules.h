#pragma once

#include <span>
#include <vector>

#include "decode/bad_words.h"
#include "decode/token_mask.h"
#include "tokendraw/sequence.h"

namespace tokendraw::decode {

// The nearest finite float, so that a huge bias or penalty stays a number.
float saturate(double value);

// Below 2^53, so that a client whose numbers are doubles can send it back.
std::uint64_t fresh_seed();

// The EOS ids in force, sorted.
std::vector<TokenId> eos_ids_of(const SamplingParams& params, const Vocabulary& vocabulary);

// All that stays the same through a request. Its sequences share one.
struct Rules {
  // Throws InvalidRequest.
  Rules(const SamplingParams& params, const Vocabulary& vocabulary, bool has_constraint);

  std::size_t vocab_size;
  Filters filters;  // Before top_p decays.
  std::uint64_t seed;

  TokenMask mask;  // Without padding ids and one-token bad words. Empty if it would allow all.
  std::vector<float> dense_bias;
  std::vector<TokenEdit> sparse_bias;
  BadWords bad_words;

  std::vector<TokenId> eos_ids;   // Sorted.
  std::vector<TokenId> stop_ids;  // Sorted.
  std::vector<TokenId> end_ids;   // Both.
  bool eos_ends;
  std::size_t min_tokens;
  std::size_t max_tokens;

  double top_p_decay;
  double top_p_min;
  TokenId top_p_reset_id;

 private:
  void set_mask(const SamplingParams& params, const Vocabulary& vocabulary, bool has_constraint);
  void set_bias(const SamplingParams& params);
};

}  // namespace tokendraw::decode
