// A checkpoint's default sampling values, from its generation_config.json.
#pragma once

#include "llama/import/json_value.h"
#include "tokendraw/params.h"

namespace tokendraw::llama {

// Their ranges are checked with a request that uses them, so that a bad one cannot stop a model
// whose user never asked for them.
SamplingParams read_generation_config(const JsonValue& config);

}  // namespace tokendraw::llama
