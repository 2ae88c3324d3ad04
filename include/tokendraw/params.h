#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw {

enum class Strategy { greedy, temperature, top_k, top_p, top_k_top_p, min_p, beam_search };

std::string_view to_string(Strategy strategy);

// When a beam search that has `width` finished hypotheses stops.
enum class EarlyStopping {
  heuristic = 0,  // false: when the best live beam, at its present length, cannot beat the worst.
  at_once = 1,    // true.
  never = 2,      // As heuristic, but scored at max_tokens if length_penalty > 0.
};

struct GuidedDecoding {
  enum class Kind { json, json_object, regex, grammar, choice, structural_tag };

  Kind kind = Kind::json_object;
  std::string guide;                 // The schema, pattern, EBNF or tag, as text.
  std::vector<std::string> choices;  // For Kind::choice.

  bool operator==(const GuidedDecoding&) const = default;
};

std::string_view to_string(GuidedDecoding::Kind kind);

inline constexpr std::int64_t kMaxBeamWidth = 1024;
inline constexpr std::int64_t kMaxLogprobs = 100;

// Stands for the vocabulary size where there is no model: ids then have no upper limit.
inline constexpr std::size_t kUnknownVocabSize = INT32_MAX;

// Unset differs from neutral: `temperature = 1` samples, while nothing set is greedy. Each field
// has a row in parameters() with its range and meaning; docs/reference/parameters.md is made from
// those rows.
struct SamplingParams {
  std::optional<double> temperature;
  std::optional<std::int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> top_p_decay;
  std::optional<double> top_p_min;
  std::optional<TokenId> top_p_reset_ids;
  std::optional<std::uint64_t> seed;  // A negative seed stands for its two's complement.

  std::optional<std::int64_t> n;
  std::optional<std::int64_t> best_of;
  std::optional<std::int64_t> max_tokens;
  std::optional<std::int64_t> min_tokens;

  std::optional<double> repetition_penalty;
  std::optional<double> presence_penalty;
  std::optional<double> frequency_penalty;
  std::optional<std::int64_t> prompt_ignore_length;
  std::optional<std::map<TokenId, double>> logit_bias;
  std::optional<std::vector<float>> embedding_bias;
  std::optional<std::vector<TokenId>> allowed_token_ids;
  std::optional<std::vector<std::string>> bad;
  std::optional<std::vector<std::vector<TokenId>>> bad_token_ids;
  std::optional<std::int64_t> no_repeat_ngram_size;

  std::optional<std::vector<std::string>> stop;
  std::optional<std::vector<TokenId>> stop_token_ids;
  std::optional<TokenId> end_id;
  std::optional<bool> ignore_eos;
  std::optional<bool> include_stop_str_in_output;

  std::optional<std::int64_t> logprobs;
  std::optional<std::int64_t> prompt_logprobs;
  std::optional<LogprobsMode> logprobs_mode;

  std::optional<bool> use_beam_search;
  std::optional<double> length_penalty;
  std::optional<EarlyStopping> early_stopping;
  std::optional<double> beam_search_diversity_rate;
  std::optional<std::vector<std::int64_t>> beam_width_array;

  std::optional<GuidedDecoding> guided_decoding;

  std::optional<std::int64_t> truncate_prompt_tokens;
  std::optional<bool> add_special_tokens;
  std::optional<bool> skip_special_tokens;
  std::optional<bool> detokenize;
  std::optional<bool> return_context_logits;
  std::optional<bool> return_generation_logits;
  std::optional<std::string> cache_salt;

  // Throws InvalidRequest, which names the first field that is out of range or in conflict.
  void validate(std::size_t vocab_size = kUnknownVocabSize) const;

  Strategy strategy(std::size_t vocab_size = kUnknownVocabSize) const;

  // How many sequences run: best_of, else n. In a beam search this is the width.
  std::int64_t width() const { return best_of.value_or(n.value_or(1)); }

  // These values, with each unset one taken from `defaults`.
  SamplingParams over(const SamplingParams& defaults) const;

  bool operator==(const SamplingParams&) const = default;
};

}  // namespace tokendraw
