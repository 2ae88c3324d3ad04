// Gathers a prompt's logprobs and logits during chunked prefill, so that only one chunk's logits
// exist at a time.
#pragma once

#include "engine/pass.h"
#include "engine/prepared_request.h"

namespace tokendraw::engine {

// A token whose raw logprob is wanted.
struct ScoredToken {
  std::size_t row = 0;
  LogprobRecord* record = nullptr;  // Its token is set; the rest gets filled.
};

// Fills the records in one call of the sampler. Returns the first status that is not ok.
RowStatus score_tokens(const Pass& pass, const LogitsView& logits,
                       std::span<const ScoredToken> tokens, std::size_t top_count,
                       std::span<const TokenLogprob> named = {});

class PromptScores {
 public:
  explicit PromptScores(const PreparedRequest& prepared);

  bool done() const { return position_ == end_; }
  std::size_t position() const { return position_; }  // The next whose logits are needed.

  // Takes `count` rows for the positions from position() on. With the last, fills `output`.
  RowStatus take(const Pass& pass, std::size_t first_row, std::size_t count, Output& output);

  // Fills `output` from a hand-over instead. Throws InvalidRequest if that lacks what is asked for.
  void adopt(const Handover& handover, Output& output);

 private:
  const PreparedRequest& prepared_;
  std::size_t position_ = 0;
  std::size_t end_;
  std::vector<LogprobRecord> logprobs_;
  std::vector<float> logits_;
};

}  // namespace tokendraw::engine
