// Reads the Responses API's tools as a chat's: functions, alone or in namespaces.
#pragma once

#include "json/parse.h"
#include "server/openai/responses/options.h"
#include "tokendraw/chat.h"

namespace tokendraw::server::openai::responses {

// Reads `tools` and `tool_choice` into `options`. Returns the tools that the model is offered, as
// they were sent. Throws InvalidRequest.
Json read_tools(const Json& body, ChatOptions& options, NamespacedFunctions& namespaced);

// The name that the model sees, for an object with a `name` and perhaps a `namespace`.
std::string read_function_name(const Json& object, const std::string& path);

}  // namespace tokendraw::server::openai::responses
