// Results as JSON.
#pragma once

#include "json/parse.h"
#include "tokendraw/explain.h"
#include "tokendraw/request.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw {

// A whole result, as docs/reference/command-line.md describes it. With a tokenizer, each logprob
// record has its token's text too.
Json to_json(const Output& output, const Tokenizer* tokenizer = nullptr);

// {strategy, reason, values: [{name, value, source, no_effect}]}. A value is JSON of its own type;
// a default that is no such value, such as "off", is a string. `no_effect` is a reason, or null.
Json to_json(const Explanation& explanation);

}  // namespace tokendraw
