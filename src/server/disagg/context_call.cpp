#include "server/disagg/context_call.h"

#include <fmt/ranges.h>

#include <charconv>

#include "engine/handover.h"
#include "json/fields.h"
#include "server/service/json_text.h"

namespace tokendraw::server::disagg {
namespace {

// Triton's errors are {"error": TEXT}. A proxy's may be anything, and are left out.
std::string stated_error(std::string_view reply) {
  try {
    return json_as<std::string>(member(parse_json(reply.substr(0, kMaxContextHeadBytes)), "error"),
                                "error");
  } catch (const InvalidRequest&) {
    return {};
  }
}

// Our client can act only on a busy server's status. The request has passed our own checks, so any
// other status is a fault between the servers.
[[noreturn]] void refuse_status(int status, std::string_view reply) {
  if (status == 401)
    throw ContextError(502, "the context server does not take this server's API key");
  throw ContextError(status == 429 || status == 503 ? status : 502,
                     fmt::format("the context server answered {}", status), stated_error(reply));
}

}  // namespace

std::string ContextCall::body() const {
  std::string out = fmt::format(
      R"({{"parameters":{{"request_type":"context_only"}},)"
      R"("outputs":[{{"name":"context_phase_params","parameters":{{"binary_data":true}}}}],)"
      R"("inputs":[{{"name":"input_ids","datatype":"INT32","shape":[1,{}],"data":)",
      prompt.size());
  append_integers(out, prompt);
  const auto add = [&](std::string_view name, std::string_view type, auto value) {
    append(out, R"(}},{{"name":"{}","datatype":"{}","shape":[1,1],"data":[{}])", name, type, value);
  };
  add("request_output_len", "INT32", 0);
  if (scoring.logprobs) add("prompt_logprobs", "INT32", *scoring.logprobs);
  if (scoring.logits) add("return_context_logits", "BOOL", true);
  // In hex, since a salt from a tensor need not be UTF-8.
  if (cache_salt)
    add("cache_salt", "BYTES", fmt::format(R"("{:02x}")", fmt::join(*cache_salt, "")));
  return out + "}]}";
}

HandoverPtr ContextCall::read_reply(int status, std::string_view head_length,
                                    std::string_view reply, const HandoverSeal& seal) const {
  if (status != 200) refuse_status(status, reply);
  // The one output that was asked for follows the JSON, which therefore need not be read.
  std::size_t head = 0;
  const char* digits = head_length.data();
  const std::errc error = std::from_chars(digits, digits + head_length.size(), head).ec;
  if (error != std::errc() || head > reply.size()) {
    throw ContextError(502,
                       "the context server's reply lacks a valid Inference-Header-Content-Length");
  }
  HandoverPtr handover;
  try {
    handover = seal.open(reply.substr(head));
  } catch (const InvalidRequest& fault) {
    throw ContextError(502, "the context server's hand-over " + fault.problem());
  }
  if (handover->prompt == prompt && handover->scoring == scoring) return handover;
  throw ContextError(502, "the context server's hand-over is of another request");
}

}  // namespace tokendraw::server::disagg
