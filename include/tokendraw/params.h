// SamplingParams: all that a request can ask of decoding. A field has the same name and meaning in
// C++, Python, JSON and flags.
//
//   const SamplingParams params{.temperature = 0.8, .top_p = 0.9, .seed = 7, .max_tokens = 64};
//   params.validate(vocab_size);
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw {

/// How tokens are chosen. It follows from the parameters: see SamplingParams::strategy().
enum class Strategy {
  greedy,
  temperature,
  top_k,
  top_p,
  top_k_top_p,
  min_p,
  beam_search,
  top_n_sigma,
  typical_p,
  xtc
};

std::string_view to_string(Strategy strategy);

/// When a beam search that has `width` finished hypotheses stops.
enum class EarlyStopping {
  heuristic = 0,  ///< false: when the best live beam, at its present length, cannot beat the worst.
  at_once = 1,    ///< true: immediately.
  never = 2,      ///< As heuristic, but scored at max_tokens if length_penalty > 0.
};

/// A grammar that the output must satisfy.
struct GuidedDecoding {
  enum class Kind { json, json_object, regex, grammar, choice, structural_tag };

  Kind kind = Kind::json_object;     ///< What `guide` holds. json_object and choice take none.
  std::string guide;                 ///< The schema, pattern, EBNF or tag, as text.
  std::vector<std::string> choices;  ///< For Kind::choice.

  bool operator==(const GuidedDecoding&) const = default;
};

std::string_view to_string(GuidedDecoding::Kind kind);

inline constexpr std::int64_t kMaxBeamWidth = 1024;  ///< The widest beam search.
inline constexpr std::int64_t kMaxLogprobs = 100;    ///< The most top logprobs for one token.

inline constexpr std::size_t kMaxLogprobTokenIds = 128;  ///< The most logprob_token_ids.
inline constexpr std::size_t kMaxDryBreakers = 64;       ///< The most dry_sequence_breakers.
inline constexpr std::size_t kMaxDryBreakerBytes = 40;   ///< The longest of them.

/// Stands for the vocabulary size where there is no model: ids then have no upper limit.
inline constexpr std::size_t kUnknownVocabSize = INT32_MAX;

/// Unset differs from neutral: `temperature = 1` samples, while nothing set is greedy. In the
/// formulas x is a token's logit and p its probability. Each field has a row in parameters().
struct SamplingParams {
  /// p = softmax(x / temperature). 0 is greedy. Unset: 1, if another field asks for sampling.
  std::optional<double> temperature;
  /// Keeps a token if fewer than k are likelier. 0 is off, and 1 is greedy.
  std::optional<std::int64_t> top_k;
  /// Nucleus sampling: keeps a token if the likelier ones hold less than this share of what min-p
  /// and top-k left. 1 is off, and 0 is greedy.
  std::optional<double> top_p;
  /// Keeps a token if p >= min_p * max(p). 0 is off, and 1 is greedy.
  std::optional<double> min_p;
  /// Before the other filters, keeps a token if x >= max(x) - top_n_sigma * the standard deviation
  /// of the finite x. 0 or less is off.
  std::optional<double> top_n_sigma;
  /// Locally typical sampling, after top-p: keeps a token if those whose -log(p) is nearer the
  /// entropy hold less than this share of what is left. 1 is off.
  std::optional<double> typical_p;
  /// XTC (exclude top choices), the last filter: with this chance, drops every token with
  /// p >= xtc_threshold but the least likely of them. 0 is off.
  std::optional<double> xtc_probability;
  /// The probability from which XTC counts a token as a top choice. Above 0.5 is off. Unset: 0.1.
  std::optional<double> xtc_threshold;
  /// After each token, top_p = max(top_p * top_p_decay, top_p_min). Unset: 1, which is off.
  std::optional<double> top_p_decay;
  /// The least that top_p decays to. Unset: 1e-6.
  std::optional<double> top_p_min;
  /// The token after which a decayed top_p goes back to its first value.
  std::optional<TokenId> top_p_reset_ids;
  /// Makes the draws repeatable. A negative seed stands for its two's complement. Unset: a fresh
  /// one, which the output reports.
  std::optional<std::uint64_t> seed;

  /// How many sequences to return. Unset: 1.
  std::optional<std::int64_t> n;
  /// How many sequences to run, of which the `n` likeliest are returned. Unset: `n`.
  std::optional<std::int64_t> best_of;
  /// The most tokens to generate; 0 only scores the prompt. Unset: the rest of the context.
  std::optional<std::int64_t> max_tokens;
  /// Nothing stops a sequence before it has this many tokens. Unset: 0.
  std::optional<std::int64_t> min_tokens;

  /// For a token in the prompt or the output, x = x >= 0 ? x / penalty : x * penalty. 1 is off.
  std::optional<double> repetition_penalty;
  /// For a token in the prompt or the output, x -= presence_penalty. 0 is off.
  std::optional<double> presence_penalty;
  /// x -= frequency_penalty * (the token's count in the prompt and the output). 0 is off.
  std::optional<double> frequency_penalty;
  /// How many leading prompt tokens the presence and frequency penalties skip. Unset: 0.
  std::optional<std::int64_t> prompt_ignore_length;
  /// The three penalties see only this many last tokens. 0 is none. Unset or -1: all.
  std::optional<std::int64_t> repeat_last_n;
  /// DRY (don't repeat yourself), after the penalties: for a token that would extend a repeat of L
  /// tokens, x -= dry_multiplier * dry_base^(L - dry_allowed_length). 0 is off.
  std::optional<double> dry_multiplier;
  /// How fast DRY's penalty grows with the repeat. At least 1. Unset: 1.75.
  std::optional<double> dry_base;
  /// The shortest repeat that DRY penalises a token for extending. Unset: 2.
  std::optional<std::int64_t> dry_allowed_length;
  /// DRY sees only this many last tokens. 0 is none. Unset or -1: all.
  std::optional<std::int64_t> dry_penalty_last_n;
  /// Strings that no repeat reaches across. A token that holds one is never penalised by DRY.
  /// Unset: newline, colon, double quote and asterisk, where there is a tokenizer.
  std::optional<std::vector<std::string>> dry_sequence_breakers;
  /// Tokens that act as DRY's breakers, beside the strings.
  std::optional<std::vector<TokenId>> dry_breaker_token_ids;
  /// x += logit_bias[id] for the ids given, before the penalties.
  std::optional<std::map<TokenId, double>> logit_bias;
  /// x += embedding_bias[id], before the penalties. It has a number for every token.
  std::optional<std::vector<float>> embedding_bias;
  /// The only tokens that may be generated. Unset: all.
  std::optional<std::vector<TokenId>> allowed_token_ids;
  /// Words whose tokens may not be generated, with or without a leading space.
  std::optional<std::vector<std::string>> bad;
  /// Token sequences that may not be completed. One may start in the prompt.
  std::optional<std::vector<std::vector<TokenId>>> bad_token_ids;
  /// No n-gram of this size may come twice, the prompt included. 0 is off.
  std::optional<std::int64_t> no_repeat_ngram_size;

  /// Strings that end a sequence. They are matched in the text, across token boundaries.
  std::optional<std::vector<std::string>> stop;
  /// Tokens that end a sequence, beside EOS.
  std::optional<std::vector<TokenId>> stop_token_ids;
  /// The EOS token. Unset: the model's EOS ids.
  std::optional<TokenId> end_id;
  /// Goes on past EOS. `stop` and `stop_token_ids` still end a sequence. Unset: false.
  std::optional<bool> ignore_eos;
  /// Keeps the stop string or stop token in the text. Unset: false.
  std::optional<bool> include_stop_str_in_output;

  /// Reports each generated token's logprob and rank, with this many top logprobs. Unset: off.
  std::optional<std::int64_t> logprobs;
  /// Also reports these tokens' logprobs at each generated position, after the top logprobs. It
  /// turns `logprobs` on.
  std::optional<std::vector<TokenId>> logprob_token_ids;
  /// Reports each prompt token's logprob and rank, with this many top logprobs. Unset: off.
  std::optional<std::int64_t> prompt_logprobs;
  /// Whether `logprobs` are the model's own, or those of the distribution drawn from. Unset: raw.
  std::optional<LogprobsMode> logprobs_mode;

  /// Runs a beam search, as wide as width(), in place of sampling. Unset: false.
  std::optional<bool> use_beam_search;
  /// A finished hypothesis scores cumulative_logprob / length^length_penalty. Unset: 0.
  std::optional<double> length_penalty;
  /// When a beam search that has enough finished hypotheses stops. Unset: at_once.
  std::optional<EarlyStopping> early_stopping;
  /// Candidates are ranked by cumulative_logprob + rate * (their parent's rank, from 0). Unset: 0.
  std::optional<double> beam_search_diversity_rate;
  /// The beam width at each step; the last one repeats. Unset: width() at every step.
  std::optional<std::vector<std::int64_t>> beam_width_array;

  /// A JSON schema, regex, grammar or list of choices that the text must satisfy.
  std::optional<GuidedDecoding> guided_decoding;
  /// Once reasoning has this many tokens, its closing marker is forced. Unset: no limit.
  std::optional<std::int64_t> thinking_token_budget;

  /// Keeps only this many tokens, from the prompt's end. Unset: all.
  std::optional<std::int64_t> truncate_prompt_tokens;
  /// Takes back the prompt's last token, unless it is special, and begins with a token that starts
  /// with its text. The output's text holds only what is new. Unset: false.
  std::optional<bool> token_healing;
  /// Adds what the model expects around a text prompt, such as BOS. Unset: true.
  std::optional<bool> add_special_tokens;
  /// Leaves special tokens out of the text. Unset: true.
  std::optional<bool> skip_special_tokens;
  /// Returns text as well as token ids. Unset: true.
  std::optional<bool> detokenize;
  /// Returns the model's logits at each prompt token. Unset: false.
  std::optional<bool> return_context_logits;
  /// Returns the model's logits for each generated token. Unset: false.
  std::optional<bool> return_generation_logits;
  /// Shares the prefix cache only with requests that have the same salt.
  std::optional<std::string> cache_salt;

  /// Throws InvalidRequest, which names the first field that is out of range or in conflict.
  void validate(std::size_t vocab_size = kUnknownVocabSize) const;

  /// The strategy that these values choose. A top_k of `vocab_size` or more counts as off.
  Strategy strategy(std::size_t vocab_size = kUnknownVocabSize) const;

  /// How many sequences run: best_of, else n. In a beam search this is the width.
  std::int64_t width() const { return best_of.value_or(n.value_or(1)); }

  /// The most other tokens whose logprobs come with a generated token's: `logprobs` plus the number
  /// of logprob_token_ids. Nothing if neither asks for logprobs.
  std::optional<std::int64_t> logprob_count() const {
    if (!logprob_token_ids || logprob_token_ids->empty()) return logprobs;
    return logprobs.value_or(0) + static_cast<std::int64_t>(logprob_token_ids->size());
  }

  /// These values, with each unset one taken from `defaults`.
  SamplingParams over(const SamplingParams& defaults) const;

  bool operator==(const SamplingParams&) const = default;
};

}  // namespace tokendraw
