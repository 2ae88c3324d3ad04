// BeamSearch: the beam search of transformers 5, for one request, driven one step at a time.
//
//   while (!search.finished()) {
//     // `logits` has a row for each live beam.
//     if (search.step(sampler, logits) != RowStatus::ok) return;
//     // Copy the KV cache of beam.parent, and feed beam.token.
//     for (const BeamNode& beam : search.live()) ...;
//   }
#pragma once

#include <any>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "tokendraw/sequence.h"

namespace tokendraw {

/// A hypothesis that a step of beam search kept.
struct BeamNode {
  std::size_t parent = 0;         ///< Its place in the step before; 0 in the first step.
  TokenId token = 0;              ///< What it adds to its parent.
  double cumulative_logprob = 0;  ///< The sum of its tokens' scores.
  bool finished = false;          ///< Whether this token ended it.
};

/// One token of a hypothesis.
struct BeamToken {
  TokenId token = 0;
  float logprob = 0;       ///< The model's own.
  float score = 0;         ///< After processors and edits. These add up to cumulative_logprob.
  std::size_t parent = 0;  ///< The live beam whose row of logits it came from.
  std::any data;           ///< The caller's. Copied into results, so hold large things by pointer.
};

/// A token that is about to extend a live beam.
struct BeamExtension {
  BeamToken& token;           ///< Set its `data` here. It is freed with its last hypothesis.
  const BeamToken* previous;  ///< Null in the first step.
  std::size_t length;         ///< With this token.
  Ending ending;              ///< As far as token ids tell.
};

/// The caller's own code in a step.
struct BeamHooks {
  /// Applied in turn to each beam's log-probabilities. With any, each row is copied.
  std::vector<LogitsProcessor> logits_processors;

  /// Called for each extension that may be kept, best first. Returning true ends the hypothesis
  /// with Ending::stop_string, unless the token has stopped it already.
  std::function<bool(const BeamExtension&)> on_token;
};

/// For a caller that runs its own grammars: none, or a token mask for each live beam. An empty mask
/// allows all.
using BeamMasks = std::span<const std::span<const std::uint32_t>>;

/// A result of the search.
struct Hypothesis {
  std::vector<BeamToken> tokens;  ///< The whole output, with the token that ended it.
  double cumulative_logprob = 0;  ///< The sum of the tokens' scores.
  double score = 0;               ///< cumulative_logprob / length^length_penalty.
  Ending ending = Ending::none;   ///< `none` for a beam that is still live.
};

/// One request's search. Each beam has its own penalties, bans and place in the grammar.
class BeamSearch {
 public:
  /// Takes what SequenceState takes, and throws as it does. `use_beam_search` must be set, and so
  /// must max_tokens.
  BeamSearch(const SamplingParams& params, std::span<const TokenId> prompt,
             const Vocabulary& vocabulary, std::unique_ptr<Constraint> constraint = nullptr,
             BeamHooks hooks = {});
  BeamSearch(BeamSearch&&) noexcept;
  BeamSearch& operator=(BeamSearch&&) noexcept;
  ~BeamSearch();

  /// Live beam i reads row rows[i] of `logits`, or row i if `rows` is empty. A beam with no token
  /// left drops out. Any status but `ok` ends the search, with no result: a row was not finite, or
  /// every beam dropped out before one finished. An exception from a hook ends it too.
  RowStatus step(Sampler& sampler, const LogitsView& logits, std::span<const std::size_t> rows = {},
                 BeamMasks masks = {});

  /// The same, for a caller that has taken the log-softmax, and perhaps changed it.
  RowStatus step_on_logprobs(const LogitsView& logprobs, std::span<const std::size_t> rows = {},
                             BeamMasks masks = {});

  /// step() in two halves, for a caller with work to do on the candidates in between. rank() reads
  /// the logits, and extend() then keeps the best of ranked().
  RowStatus rank(Sampler& sampler, const LogitsView& logits, std::span<const std::size_t> rows);
  std::span<const BeamNode> ranked() const;
  RowStatus extend();

  bool finished() const;          ///< Whether no beam is live.
  std::size_t length() const;     ///< Steps taken.
  std::size_t max_width() const;  ///< The most beams that are ever live.

  /// The beams that the next step needs rows for, best first. Before the first step there is one,
  /// the prompt, with token -1; after the last there are none.
  std::span<const BeamNode> live() const;

  /// The tokens of a live beam, for an engine that must rebuild its cache.
  std::vector<TokenId> tokens_of(std::size_t beam) const;

  /// The penalties, bans and place in the grammar of a live beam.
  const SequenceState& state_of(std::size_t beam) const;

  /// What the last step kept: the beams that went on, then the hypotheses that it finished.
  std::span<const BeamNode> kept() const;

  /// The tokens that every live and finished hypothesis starts with. It only grows.
  std::span<const BeamToken> shared_prefix() const;

  /// The best `n` finished hypotheses, best first; fewer if fewer exist. With `include_live`, as
  /// for a cancelled request, live beams compete at their present length, with Ending::none.
  std::vector<Hypothesis> results(bool include_live = false) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
