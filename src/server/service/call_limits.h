// Checks a call's size before the engine sees it, alike for every protocol.
#pragma once

#include <span>

#include "tokendraw/engine.h"

namespace tokendraw::server {

// Throws InvalidRequest if a call's requests together pass one of the limits in limits.h.
// Returns the most logits that the reply could hold.
std::size_t check_call_limits(std::span<const Request> requests, const Engine& engine);

// A prompt's length once it is truncated, up to max_seq_len. Its parameters must be valid.
std::size_t count_prompt_tokens(const Request& request, const Engine& engine);

// The part of check_call_limits() that must pass before `params` is copied for each prompt.
void check_copies(const SamplingParams& params, std::size_t prompts);

}  // namespace tokendraw::server
