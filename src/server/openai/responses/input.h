// Reads a Responses body's `instructions` and `input` as a chat.
#pragma once

#include "json/parse.h"
#include "tokendraw/chat.h"

namespace tokendraw::server::openai::responses {

// A template knows turns, not items. So the assistant's consecutive items (reasoning, text and
// calls) make one message, and so do the instructions and the system messages that come first.
// Throws InvalidRequest.
std::vector<ChatMessage> read_input(const Json& body);

}  // namespace tokendraw::server::openai::responses
