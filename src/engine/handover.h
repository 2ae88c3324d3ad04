// What one engine's prefill gives another to generate from: a prompt, its KV cache and its scores.
#pragma once

#include <string>
#include <vector>

#include "tokendraw/handover.h"
#include "tokendraw/request.h"

namespace tokendraw {

// The state leaves out the prompt's last token. The generating engine runs that token itself to get
// its first row of logits, so nothing here depends on how tokens are drawn.
struct Handover {
  std::string model_digest;
  std::vector<TokenId> prompt;
  std::size_t cached_tokens = 0;  // Those that the prefilling engine had cached.
  PromptScoring scoring;
  std::vector<LogprobRecord> prompt_logprobs;
  std::vector<float> context_logits;
  std::string state;
};

}  // namespace tokendraw
