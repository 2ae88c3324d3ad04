// The batch sampler on the CPU: rows of logits in, tokens out. It keeps no history; sequence.h
// adds that.
//
//   Sampler sampler;
//   const LogitsView logits{.data = floats, .rows = 1, .vocab_size = size};
//   const RowParams row{.filters = {.top_p = 0.9}, .seed = 7, .position = step};
//   RowResult result;
//   sampler.sample(logits, {&row, 1}, {&result, 1});
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "tokendraw/filters.h"
#include "tokendraw/types.h"

namespace tokendraw {

/// x becomes (x >= 0 ? x / repetition : x * repetition) + offset. An offset of -infinity bans.
struct TokenEdit {
  TokenId token = 0;     ///< The token whose logit x changes.
  float repetition = 1;  ///< Above 0, and finite.
  float offset = 0;      ///< Below +infinity.
};

/// TokenEdits that only lower logits, indexed by token. A draw applies only those of the tokens
/// that could win, so it costs about the same however many tokens a sequence has seen.
struct Penalties {
  /// The tokens to edit: mask_words(vocab_size) words, or empty for none.
  std::span<const std::uint32_t> mask;
  /// As in TokenEdit, but at least 1.
  float repetition = 1;
  /// One for each of those tokens, in the order of their ids. Any not below 0 counts as 0.
  std::span<const float> offsets;
};

/// Changes to one row, in this order. The logits themselves are neither copied nor written.
struct RowEdits {
  std::span<const std::uint32_t> mask;  ///< Empty, or at least mask_words(vocab_size) words.
  std::span<const float> bias;          ///< Empty, or a number to add for every token.
  std::span<const TokenEdit> tokens;    ///< Applied in turn; a token may come more than once.
  Penalties penalties;                  ///< Repetition, presence and frequency penalties.
};

/// One draw. It depends on the logits and these fields alone, never on the rest of the batch.
struct RowParams {
  Filters filters;             ///< Applied after the edits.
  std::uint64_t seed = 0;      ///< With `sequence` and `position`, chooses the noise.
  std::uint32_t sequence = 0;  ///< Tells apart the sequences of one request.
  std::uint32_t position = 0;  ///< Tells apart the draws of one sequence.
  RowEdits edits;              ///< Masks, biases, penalties and bans.

  std::optional<std::size_t> logits_row;  ///< The row to read, if not the one at this index.
  std::optional<TokenId> forced_token;    ///< Reported in place of a draw, to score a given text.

  std::optional<LogprobsMode> logprobs;  ///< Asks for the token's logprob and rank.
  std::span<TokenLogprob> top_logprobs;  ///< With `logprobs`: gets the likeliest, best first.
  std::span<float> probs;  ///< Empty, or vocab_size long: gets the distribution of the draw.
  /// With `logprobs`: set each entry's `token`, and it gets the rest. A logprob may be -infinity.
  std::span<TokenLogprob> named_logprobs;
};

/// How one row went. A row that fails does not affect the others.
enum class RowStatus {
  ok,
  not_finite,    ///< A logit is NaN or +infinity, masked or not, or an edit made it so.
  nothing_left,  ///< Every token is masked, banned or -infinity.
  bad_params,    ///< A value is out of range, or a span has the wrong length.
};

std::string_view to_string(RowStatus status);

/// What one draw gave.
struct RowResult {
  RowStatus status = RowStatus::ok;  ///< Why there is no token, if there is none.
  TokenId token = -1;                ///< -1 unless the status is ok.
  float logprob = 0;                 ///< Set only if the row asked for `logprobs`, as `rank` is.
  std::int32_t rank = 0;             ///< 1 plus the number of tokens that are strictly likelier.
  std::size_t top_count = 0;  ///< Entries written to top_logprobs. None of them is -infinity.
};

/// A token that could extend a beam.
struct Candidate {
  TokenId token = 0;
  float score = 0;    ///< The log-probability after the edits.
  float logprob = 0;  ///< Before them.
};

/// One beam's row: the log-softmax comes first, then the edits, then the choice of the best.
struct CandidateRow {
  RowEdits edits;                         ///< Applied to the log-probabilities.
  std::optional<std::size_t> logits_row;  ///< The row to read, if not the one at this index.
  std::span<Candidate> best;   ///< Gets the highest scores in order, the lower id first in a tie.
  bool is_normalized = false;  ///< Skips the log-softmax, for a row of log-probabilities.
};

/// What one beam's row gave.
struct CandidateResult {
  RowStatus status = RowStatus::ok;
  std::size_t count = 0;  ///< Entries written to `best`. None of them is -infinity.
};

/// The batch kernel. It keeps only scratch memory, and does not allocate once it has seen its
/// largest vocabulary and its longest list of edits. Use one from one thread at a time.
class Sampler {
 public:
  /// `threads` share the rows of a call, the calling thread among them. No result depends on it.
  explicit Sampler(std::size_t threads = 1);
  Sampler(Sampler&&) noexcept;
  Sampler& operator=(Sampler&&) noexcept;
  ~Sampler();

  /// Draws a token for each row. A bad row fails alone, in its status. Throws
  /// std::invalid_argument if there is not one result for each row, or if the vocabulary is empty.
  void sample(const LogitsView& logits, std::span<const RowParams> rows,
              std::span<RowResult> results);

  /// Finds each beam's best next tokens. Fails and throws as sample() does.
  void candidates(const LogitsView& logits, std::span<const CandidateRow> rows,
                  std::span<CandidateResult> results);

  /// The vector instructions in use, such as "AVX2".
  static std::string_view target();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
