// SequenceState: one sequence's penalties, bans, grammar and stopping rules. It turns
// SamplingParams and the tokens so far into the next row for the Sampler.
//
//   while (state.ending() == Ending::none) {
//     const RowParams row = state.next_row();
//     sampler.sample(logits, {&row, 1}, {&result, 1});
//     state.accept(result.token);
//   }
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tokendraw/constraint.h"
#include "tokendraw/params.h"
#include "tokendraw/sampler.h"

namespace tokendraw {

/// One way to spell a DRY breaker: any token of `heads`, and then all of `tail`.
struct DryBreaker {
  std::vector<TokenId> heads;  ///< Sorted.
  std::vector<TokenId> tail;   ///< Empty if each head is a breaker by itself.
};

/// What decoding needs to know of a model's tokens.
struct Vocabulary {
  std::size_t size = 0;                       ///< The length of a row of logits.
  std::vector<TokenId> eos_ids;               ///< `end_id` replaces them.
  std::optional<std::size_t> tokenizer_size;  ///< Ids from here on are padding, and never drawn.

  // What a caller with a tokenizer has made of the request's text.

  /// The spellings of dry_sequence_breakers. Null if there is no tokenizer.
  std::shared_ptr<const std::vector<DryBreaker>> dry_breakers;
  /// For token_healing: the tokens that the output may begin with. Empty allows all. The
  /// first of them is the one taken back, which is the prompt's own: no edit or stop applies to it.
  std::vector<TokenId> first_token_ids;
  /// For thinking_token_budget: returns the token that must come next, if any, whatever the edits
  /// say. Each sequence has its own copy, which is given -1 and then each token in turn.
  std::function<std::optional<TokenId>(TokenId last)> force_next;
};

/// Changes a private copy of one sequence's logits, before every other edit. In a beam search it
/// gets log-probabilities. If it throws, its request fails.
using LogitsProcessor = std::function<void(
    std::span<const TokenId> prompt, std::span<const TokenId> output, std::span<float> logits)>;

/// Whether a sequence has ended, and why. Every reason but `length` is a stop.
enum class Ending {
  none,         ///< It goes on.
  eos,          ///< An EOS id.
  stop_token,   ///< One of stop_token_ids.
  stop_string,  ///< Only from a beam search's on_token hook: this layer sees no text.
  grammar,      ///< The grammar is complete, and no token can follow, not even an EOS id.
  length,       ///< It has max_tokens tokens.
};

/// One sequence as it is decoded. It sees no text, so `stop`, `bad` and `guided_decoding` are its
/// caller's to apply: turn `bad` into bad_token_ids and `guided_decoding` into a Constraint, then
/// unset `bad`. A set `bad`, or a `guided_decoding` without a Constraint, is refused. So are
/// dry_sequence_breakers, token_healing and thinking_token_budget, without their fields of
/// Vocabulary. Without max_tokens there is no length limit.
class SequenceState {
 public:
  /// Throws InvalidRequest if a value is out of range, or if the masks and bans leave no token.
  SequenceState(const SamplingParams& params, std::span<const TokenId> prompt,
                const Vocabulary& vocabulary, std::unique_ptr<Constraint> constraint = nullptr);
  SequenceState(SequenceState&&) noexcept;
  SequenceState& operator=(SequenceState&&) noexcept;
  ~SequenceState();

  /// An independent copy that makes the same draws, or those of the request's sequence `index`.
  SequenceState fork() const;
  SequenceState fork(std::uint32_t index) const;

  /// The next draw, with its position set to length(). Its spans last until the next accept(), and
  /// survive a move. The caller adds what it wants reported: logprobs, top_logprobs, probs.
  RowParams next_row();

  /// Moves past a token, and returns ending(). Throws std::logic_error after the end.
  Ending accept(TokenId token);

  /// What accept(token) would return, except that Ending::grammar is not foreseen.
  Ending ending_after(TokenId token) const;

  /// Whether Ending::grammar can come. If not, accept() asks the Constraint for nothing back.
  bool can_exhaust_grammar() const;

  Ending ending() const;                 ///< Not `none` from the start if, say, max_tokens is 0.
  std::size_t length() const;            ///< Tokens accepted.
  std::uint64_t seed() const;            ///< The one given, or a fresh one.
  std::size_t vocab_size() const;        ///< The length of a row of logits.
  const Constraint* constraint() const;  ///< Null if there is none.

 private:
  class Impl;
  explicit SequenceState(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
