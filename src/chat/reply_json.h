// A chat's replies as JSON.
#pragma once

#include "json/parse.h"
#include "tokendraw/chat.h"

namespace tokendraw {

// OpenAI's [{id, type, function: {name, arguments}}]. In a stream each has its `index` too, and
// only a call's first delta has more than the arguments.
Json tool_calls_json(const std::vector<ToolCallDelta>& calls, bool is_stream);

// Makes `result`, which is to_json() of `output`, a chat's: `text` becomes the content, beside any
// `reasoning_content` and `tool_calls`.
void add_replies(Json& result, const Output& output, ReplyReader& reader);

}  // namespace tokendraw
