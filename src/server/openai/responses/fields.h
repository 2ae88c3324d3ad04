// OpenAI's Responses API, which is a chat in other words. fields.h reads a body into the Call that
// a chat would be, and writer.h answers with items where a chat has choices.
#pragma once

#include "server/openai/call.h"

namespace tokendraw::server::openai::responses {

const Dialect& response_dialect();

// The part of read_call() that is this endpoint's own. Throws InvalidRequest.
void read_response_fields(const Json& body, Call& call);

}  // namespace tokendraw::server::openai::responses
