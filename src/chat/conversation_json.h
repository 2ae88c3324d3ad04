// A conversation in OpenAI's JSON form, as the server, batch files and Python all give it.
#pragma once

#include "json/parse.h"
#include "tokendraw/chat.h"

namespace tokendraw {

// `own`, and the keys that conversation_from_json() reads.
std::vector<std::string_view> with_conversation_keys(std::vector<std::string_view> own);

// Each of those keys may be missing, which leaves its option as in `defaults`. The object's others
// are left to the caller. A key of a message or of a part passes unless it holds what the model
// should get and cannot, such as audio. Throws InvalidRequest.
Conversation conversation_from_json(const Json& body, ChatOptions defaults = {});

// Its `chat_template_kwargs` as text, which is empty if it has none.
std::string template_variables_from_json(const Json& body);

// Gives the name in an object that points to a function, such as a named tool_choice.
using FunctionNameReader = std::string (*)(const Json& object, const std::string& path);

// `allowed_tools` may have its mode and tools beside its type, as in the Responses API.
ToolChoice tool_choice_from_json(const Json& choice, FunctionNameReader read_name);

// Reads {name, description, parameters, strict}, and looks at no other key.
Tool tool_from_json(const Json& function, const std::string& path);

}  // namespace tokendraw
