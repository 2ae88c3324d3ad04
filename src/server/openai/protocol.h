// OpenAI's protocol: call.h reads a body, protocol.cpp submits it, and reply_writer.h answers.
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

// The request for the call's conversation, with the model's and OpenAI's defaults. It takes the
// call's parameters, and may add to its aliases. Throws an ApiError.
ChatRequest make_chat_request(const Service& service, Call& call);

// The draft that a call's `prediction` stands for, if it has one.
std::optional<Draft> predicted_draft(const Call& call, const Engine& engine);

struct StartedCall {
  Answer answer;
  ReplyReader reader;  // For a caller that reads the outputs itself too.
};

// Submits a call that has been read. Batch files come this way.
StartedCall start_call(Service& service, Call call);

// Answers a call to any endpoint. LMI's routes take completions and chats too.
Answer complete(Service& service, const Json& body, Endpoint endpoint);

}  // namespace tokendraw::server::openai
