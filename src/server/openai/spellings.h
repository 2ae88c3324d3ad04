// What other servers' clients send to OpenAI's routes: vLLM's, llama.cpp's and lm-eval's names
// for our parameters, and their fields for what we lack. docs/guide/migrating.md lists them.
#pragma once

#include "json/fields.h"

namespace tokendraw::server::openai {

// The dialect's own entries come first, and so win.
Dialect with_other_spellings(Dialect dialect);

// lm-eval sends a task's max_new_tokens beside its own max_tokens. The lesser keeps to both.
void apply_max_new_tokens(const Json& body, SamplingParams& params, FieldAliases& aliases);

}  // namespace tokendraw::server::openai
