// The grammar of a tool call's arguments, from the tool's schema and in the model's own syntax.
#pragma once

#include <string>
#include <vector>

#include "guide/schema/json_grammar.h"

namespace tokendraw::guide {

// Adds the rule for a tool's arguments. `tool` has its `name`, whether it is `strict`, and perhaps
// the `tags`, `quote` and `sorts_keys` of a JsonStyle. Unless it is strict, keywords that cannot be
// enforced are left out, each with a warning.
Rule add_tool_arguments(GrammarRules& rules, const Json& schema, const Json& tool, JsonStyle style,
                        std::vector<std::string>& warnings);

}  // namespace tokendraw::guide
