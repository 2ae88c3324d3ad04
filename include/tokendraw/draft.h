// Speculative decoding: a drafter that guesses from n-grams, and the check of any draft against
// the target model's logits. The output has the target's distribution whatever the draft is.
//
//   const std::vector<TokenId> draft = drafter.propose(3);
//   // `logits` has a row for each draft token, and one more.
//   const DraftResult result = verify_draft(sampler, logits, state, draft);
//   drafter.append(result.tokens);
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "tokendraw/sequence.h"

namespace tokendraw {

/// Throws InvalidRequest unless each token is in the vocabulary, and `probs` is empty or has a row
/// for each token: a distribution under which that token is possible.
void validate_draft(std::span<const TokenId> tokens, std::span<const float> probs,
                    std::size_t vocab_size);

/// The outcome at one position of a draft.
struct DraftVerdict {
  RowResult result;       ///< The token for this position, with the reports that the row asked for.
  bool accepted = false;  ///< The draft stands, so the next row of logits can be used.
};

/// Decides one position. Without `probs`, or for a greedy row, this is the plain draw, and the
/// draft stands if it equals it. With the distribution that `draft` was drawn from, it is rejection
/// sampling. Either way the token follows the row's own distribution. Throws as validate_draft
/// does.
DraftVerdict verify_draft_token(Sampler& sampler, const LogitsView& logits, const RowParams& row,
                                TokenId draft, std::span<const float> probs = {});

/// The outcome of a whole draft.
struct DraftResult {
  RowStatus status = RowStatus::ok;  ///< If not ok, that of row tokens.size().
  std::vector<TokenId> tokens;       ///< Those accepted, then one more unless the sequence ended.
  std::size_t accepted = 0;          ///< How many tokens of the draft stand.
};

/// Decides a whole draft, and moves `state` past the tokens returned. Row i of `logits` is for the
/// position of draft[i], and one more row follows the last. Throws as validate_draft does.
DraftResult verify_draft(Sampler& sampler, const LogitsView& logits, SequenceState& state,
                         std::span<const TokenId> draft, std::span<const float> probs = {});

/// The same without state: each row is drawn as `first` is, at the positions that follow its own.
DraftResult verify_draft(Sampler& sampler, const LogitsView& logits, const RowParams& first,
                         std::span<const TokenId> draft, std::span<const float> probs = {});

/// Guesses that the text goes on as it did when its last few tokens last appeared. The longest
/// match wins. A copy is independent.
class NgramDrafter {
 public:
  /// Throws std::invalid_argument unless 1 <= shortest_match <= longest_match <= 16.
  explicit NgramDrafter(std::size_t shortest_match = 2, std::size_t longest_match = 4);

  /// Give it the prompt, then each token of the output.
  void append(TokenId token);
  void append(std::span<const TokenId> tokens);

  /// `count` tokens, or none if nothing matches.
  std::vector<TokenId> propose(std::size_t count) const;

  /// How many of the last tokens match. A match that goes on holding grows past longest_match.
  std::size_t match_length() const { return match_length_; }

 private:
  using Index = std::unordered_map<std::uint64_t, std::size_t>;  ///< An n-gram's last end, by hash.

  std::size_t shortest_match_;
  std::size_t longest_match_;
  std::vector<TokenId> tokens_;
  std::shared_ptr<const Index> prompt_index_;  ///< Copies share it.
  Index output_index_;
  std::size_t match_end_ = 0;  ///< 0 if nothing matches.
  std::size_t match_length_ = 0;
};

}  // namespace tokendraw
