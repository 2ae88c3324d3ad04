// What other servers' clients send to OpenAI's routes: vLLM's and llama.cpp's names
// for our parameters, and their fields for what we lack. docs/guide/migrating.md lists them.
#pragma once

#include "json/fields.h"

namespace tokendraw::server::openai {

// The dialect's own entries come first, and so win.
Dialect with_other_spellings(Dialect dialect);

}  // namespace tokendraw::server::openai
