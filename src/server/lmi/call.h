// Reads LMI's own request body into prompts, sampling parameters and the shape of the reply.
#pragma once

#include "json/values.h"
#include "server/lmi/options.h"
#include "tokendraw/explain.h"

namespace tokendraw::server::lmi {

inline constexpr const char* kNoAdapters = "LoRA adapters are not supported";

enum class Framing { json, json_lines, events };

// The fields that shape the reply and leave the tokens as they are.
struct ReplyOptions {
  Framing framing = Framing::json;
  bool tgi_compat = false;
  bool is_list = false;  // `inputs` was a list, so the reply is one.
  bool details = false;
  bool full_text = false;
};

// A body of the form {inputs, parameters, stream}.
struct Call {
  std::vector<std::string> inputs;
  ReplyOptions reply;
  SamplingParams params;       // Only what the request itself sets.
  bool forces_greedy = false;  // `do_sample` is false.
  ParamSource defaults;        // They depend on what the request asks for.
  FieldAliases aliases;
};

// LMI tells OpenAI's bodies from its own by their keys, whatever the route.
bool is_openai_body(const Json& body);

// Throws InvalidRequest. It leaves ranges to validate(), and lets the inputs be missing.
Call read_call(const Json& body, const Options& options);

}  // namespace tokendraw::server::lmi
