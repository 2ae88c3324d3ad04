// A conversation in OpenAI's JSON form, as the server, batch files and Python all give it.
#pragma once

#include "json/parse.h"
#include "tokendraw/chat.h"

namespace tokendraw {

// Reads `messages`, `add_generation_prompt` and `chat_template_kwargs`, each of which may be
// missing, and leaves the object's other keys to the caller. Throws InvalidRequest.
//
// A message is {role, content, name}, and its content a string or a list of text parts. Its other
// keys pass only if null or an empty list, as in a reply that a client sends back.
Conversation conversation_from_json(const Json& body);

}  // namespace tokendraw
