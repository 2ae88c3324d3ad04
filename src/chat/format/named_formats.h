// Formats of tool calls that can be asked for by name, in place of the one that a template shows.
#pragma once

#include <string_view>
#include <vector>

#include "chat/format/answer_format.h"

namespace tokendraw::chat {

// "auto" first.
std::vector<std::string_view> call_format_names();

// Throws InvalidRequest("tool_call_format") for "auto" or an unknown name.
AnswerFormat named_format(std::string_view name);

}  // namespace tokendraw::chat
