// Speculative decoding with a smaller model. It draws with a copy of each sequence's state, so with
// the same edits and the same noise as the target: where their logits are close, so are their
// tokens.
#pragma once

#include <vector>

#include "engine/active_request.h"
#include "engine/kv_cache.h"

namespace tokendraw::engine {

// Throws std::invalid_argument unless every id means the same to both.
void check_draft_vocabulary(const Tokenizer& target, const Tokenizer& draft);

// Whatever goes wrong here, such as a full cache, only costs a draft.
class DraftModel {
 public:
  explicit DraftModel(const EngineOptions& options)
      : cache_(*options.draft_model, *options.draft_tokenizer, options) {}

  // How many of a sequence's tokens it would have to prefill before it could draft.
  std::size_t backlog(const ActiveRequest& request, const ActiveSequence& sequence) const;

  // Asks for up to `count` tokens in the sequence's draft.
  void ask(ActiveRequest& request, std::size_t sequence, std::size_t count);

  // Drafts for all who asked, in one batch. Returns the size of each pass that it took.
  std::vector<std::size_t> draft(Sampler& sampler, EngineStats& stats);

 private:
  struct Drafting {
    ActiveSequence* sequence;
    SequenceState state;
    std::size_t count;
  };

  Lookup lookup_text(const ActiveRequest& request, const ActiveSequence& sequence) const;
  bool allocate_cache(const Lookup& text, ActiveSequence& sequence, std::size_t count);
  void feed(TokenId token, const ActiveSequence& sequence, std::size_t position, bool wants_logits);
  void draw(Sampler& sampler, EngineStats& stats);

  KvCache cache_;
  std::size_t reserved_ = 0;        // Cells, in this step.
  std::vector<Drafting> drafting_;  // One for each row of the batch.
  std::vector<BatchToken> batch_;
  mutable std::vector<TokenId> text_;  // Of the last lookup_text().
};

}  // namespace tokendraw::engine
