// Runs one request to its end, and tells the user about it.
#pragma once

#include <functional>
#include <string>

#include "cli/request_maker.h"

namespace tokendraw::cli {

// The first parameter whose result plain text could not show; empty if there is none.
std::string needs_json(const SamplingParams& params);

// Notes each of `flags` that the strategy does not read.
void note_flags_without_effect(const SamplingParams& flags, const StartedEngine& started);

// Gives `show` each chunk as it comes. Returns the whole output, or after an interrupt what there
// is of it.
Output follow(Generation& generation, const std::function<void(const SequenceOutput&)>& show);

// Such as "top_p, seed 7, 12 tokens in 0.31 s".
std::string summary_of(const Output& output);

// Prints the answer to one prompt, and returns the exit status.
int generate_one(MadeRequest made, bool as_json, Engine& engine);

}  // namespace tokendraw::cli
