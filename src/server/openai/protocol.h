#pragma once

#include "json/parse.h"
#include "server/http/protocol.h"
#include "server/openai/call.h"
#include "server/service/service.h"

namespace tokendraw::server::openai {

// /v1/..., /tokenize and /detokenize. The service must outlive the protocol.
Protocol make_protocol(Service& service);

// Where each parameter of a body comes from, for explain().
std::vector<ParamSource> body_sources(const Service& service, const Json& body);

// For other protocols that take OpenAI's bodies too.
Answer complete(Service& service, const Json& body, Endpoint endpoint);

}  // namespace tokendraw::server::openai
