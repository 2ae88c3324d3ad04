#include "json/request_json.h"

#include <nlohmann/json.hpp>

#include "json/fields.h"
#include "tokendraw/error.h"

namespace tokendraw {

std::variant<std::string, std::vector<TokenId>> prompt_from_json(const Json& prompt) {
  if (prompt.is_string()) return prompt.get<std::string>();
  if (!prompt.is_array()) refuse_value(prompt, "prompt", "a string or a list of token ids");
  return json_as_list<TokenId>(prompt, "prompt");
}

Draft draft_from_json(const Json& draft) {
  if (draft.is_array()) return {json_as_list<TokenId>(draft, "draft")};
  if (!draft.is_object()) refuse_value(draft, "draft", "a list of token ids or an object");
  allow_keys(draft, "draft", {"tokens", "probs"});
  Draft result{json_as_list<TokenId>(member(draft, "tokens"), "draft.tokens")};
  const Json& rows = member(draft, "probs");
  if (rows.is_null()) return result;
  if (!rows.is_array() || rows.size() != result.tokens.size()) {
    throw InvalidRequest("draft.probs", "must be a list with one row for each token");
  }
  for (const Json& row : rows) {
    const std::vector<float> probs = json_as_list<float>(row, "draft.probs");
    if (probs.empty() || probs.size() != rows.front().size()) {
      throw InvalidRequest("draft.probs", "each row must be as long as the vocabulary");
    }
    result.probs.insert(result.probs.end(), probs.begin(), probs.end());
  }
  return result;
}

}  // namespace tokendraw
