// Reads the body of a request to any of OpenAI's endpoints.
#pragma once

#include "json/fields.h"
#include "server/openai/responses/options.h"
#include "tokendraw/chat.h"
#include "tokendraw/request.h"

namespace tokendraw::server::openai {

enum class Endpoint { completions, chat, responses };

// The fields that shape the reply and leave the tokens as they are.
struct ReplyOptions {
  Endpoint endpoint = Endpoint::completions;
  std::string model;
  bool stream = false;
  bool include_usage = false;
  bool continuous_usage = false;
  bool echo = false;
  bool beam_tree = false;
  bool token_ids = false;
  bool draft_token_ids = false;
};

struct Call {
  ReplyOptions reply;
  SamplingParams params;  // Only what the request itself sets.
  std::vector<std::variant<std::string, std::vector<TokenId>>> prompts;
  Conversation conversation;
  std::optional<std::string> prediction;
  std::vector<TokenId> forced_token_ids;
  FieldAliases aliases;
  responses::ResponseOptions response;
};

// A body that has `messages` is a chat, and one that has `input` asks for a response.
Endpoint endpoint_of(const Json& body);

// Throws InvalidRequest. It leaves ranges to validate(), and lets the prompt be missing.
// `chat_defaults` stand for the options that a chat's body leaves out.
Call read_call(const Json& body, Endpoint endpoint, const ChatOptions& chat_defaults = {});

// Whether the body asks for something that only this protocol's replies give, such as `echo`.
bool needs_own_reply(const Json& body);

const Dialect& dialect_of(Endpoint endpoint);

// The fields that every endpoint knows, with one endpoint's `own`.
Dialect make_dialect(std::vector<std::string_view> own);

// 0 if it is missing.
std::int64_t read_top_logprobs(const Json& body);

}  // namespace tokendraw::server::openai
