// One sequence's drafts that need no model: from the caller's draft, from matches in its own text,
// and from its guide.
#pragma once

#include <optional>

#include "engine/draft_cursor.h"
#include "engine/guide_drafter.h"
#include "engine/prepared_request.h"
#include "engine/proposal.h"
#include "tokendraw/draft.h"

namespace tokendraw::engine {

// It sees no other request's text. Each source is scored at every token, drafted or not, so
// learning its chances costs no pass. A copy is independent.
class Proposer {
 public:
  explicit Proposer(const PreparedRequest& prepared);  // Which must outlive it.

  // Call it before the first follow(), and before copies are made, which share the index. It is
  // not made sooner, since it would take much memory in a long queue.
  void index_prompt();

  // Moves past the last token of `output`. The guide sees it only if it `is_answer`.
  void follow(std::span<const TokenId> output, bool is_answer = true);

  // Starts the guide's part of the next proposal, on its own threads.
  void prepare(const PrefetchedGuide& guide) {
    if (guide_) guide_->prepare(guide);
  }

  // The most promising proposal, of at most `count` tokens. `guide` is null if it has no say.
  Proposal propose(std::size_t count, const PrefetchedGuide* guide);

  // Whether the output so far is a proper prefix of the caller's draft.
  bool follows_callers_draft() const { return cursor_ && cursor_->unbroken(); }

 private:
  std::span<const TokenId> unindexed_;
  std::size_t written_ = 0;
  std::optional<DraftCursor> cursor_;
  std::size_t cursor_matched_;
  SourceRates cursor_rates_;
  std::optional<NgramDrafter> ngrams_;
  SourceRates ngram_rates_;
  std::optional<GuideDrafter> guide_;
};

}  // namespace tokendraw::engine
