// A request's prompt and draft from JSON. Faults are InvalidRequest, which names the field.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "json/parse.h"
#include "tokendraw/request.h"

namespace tokendraw {

// A string, or a list of token ids.
std::variant<std::string, std::vector<TokenId>> prompt_from_json(const Json& prompt);

// A list of token ids, or {tokens, probs} with a row of probabilities for each token.
Draft draft_from_json(const Json& draft);

}  // namespace tokendraw
