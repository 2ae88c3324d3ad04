// What one request's answer may hold, as a guide that enforces it and a parser that reads it.
#pragma once

#include <optional>
#include <vector>

#include "chat/format/answer_format.h"
#include "chat/format/answer_parser.h"
#include "tokendraw/chat.h"

namespace tokendraw::chat {

enum class CallMode { none, automatic, required };

struct AnswerRules {
  // Those that may be called. A named tool is `required` with that tool alone, and not `parallel`.
  std::vector<Tool> tools;
  CallMode mode = CallMode::automatic;
  bool parallel = true;
  std::optional<GuidedDecoding> content;  // The request's own guide, such as its response format.
  bool continued = false;                 // The prompt ends inside the answer's content.
};

struct AnswerPlan {
  std::optional<GuidedDecoding> guide;  // In place of the request's own.
  AnswerParser parser;                  // Copy it for each sequence.
};

// Without tools, in a format that does not wrap its content, the guide is `rules.content` and the
// parser passes text through. Throws InvalidRequest. A schema's faults are found when the guide is
// compiled: they are errors if its tool is strict or the only one required, and otherwise warnings.
AnswerPlan plan_answer(const AnswerFormat& format, const AnswerRules& rules);

}  // namespace tokendraw::chat
