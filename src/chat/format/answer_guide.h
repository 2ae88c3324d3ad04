// The structural tag that holds an answer to its syntax.
#pragma once

#include <vector>

#include "chat/format/answer_plan.h"
#include "json/parse.h"

namespace tokendraw::chat {

// `schemas` are those of `rules.tools`, which it takes over.
GuidedDecoding answer_guide(const AnswerSyntax& syntax, const AnswerRules& rules,
                            std::vector<Json>& schemas);

}  // namespace tokendraw::chat
