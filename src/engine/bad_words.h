// Turns the strings that a request bans into token sequences, since the sampler sees no text.
#pragma once

#include "tokendraw/params.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw::engine {

// Moves each string of `bad` into bad_token_ids, with and without a leading space. Throws
// InvalidRequest.
void tokenize_bad_words(SamplingParams& params, const Tokenizer& tokenizer);

}  // namespace tokendraw::engine
