#include "server/lmi/call.h"

#include <algorithm>

#include "json/fields.h"
#include "server/service/limits.h"

namespace tokendraw::server::lmi {
namespace {

constexpr std::int64_t kDefaultMaxTokens = 30;

// The fields of `parameters`.
const Dialect kDialect{
    .own = {"do_sample", "num_beams", "details", "return_full_text", "decoder_input_details",
            "output_formatter", "grammar"},
    .ignored = {"stream"},  // It counts only beside `inputs`.
    .aliases = lmi_aliases(),
    // top_k becomes 0 rather than unset, since it must beat the defaults. A boolean `stop` is
    // TensorRT-LLM's flag for cancelling.
    .placeholders = {{"top_k", -1, 0}, {"stop", false, nullptr}},
    .unsupported = {{{"penalty_alpha"}, "[0]"},
                    {{"watermark"}, "[false]"},
                    {{"spaces_between_special_tokens"}, "[true]"},
                    {{"adapter_id"}, "[]", kNoAdapters},
                    {{"decoding_strategy"},
                     "[]",
                     "is not supported; do_sample and num_beams choose the strategy"}}};

void read_inputs(const Json& inputs, Call& call) {
  if (inputs.is_null()) return;
  call.reply.is_list = inputs.is_array();
  if (inputs.is_array() && (inputs.empty() || inputs.size() > kMaxPrompts)) {
    throw InvalidRequest("inputs",
                         "a list must have 1 to " + std::to_string(kMaxPrompts) + " texts");
  }
  call.inputs = inputs.is_array() ? json_as_list<std::string>(inputs, "inputs")
                                  : std::vector{json_as<std::string>(inputs, "inputs")};
  if (std::ranges::any_of(call.inputs, &std::string::empty)) {
    throw InvalidRequest("inputs", "must not be empty");
  }
}

Framing read_framing(const Json& body, const Json& fields, const Options& options) {
  const bool streams = flag(body, "stream", false);
  const Json& formatter = member(fields, "output_formatter");
  if (formatter == "json" || (formatter.is_null() && !streams)) return Framing::json;
  if (formatter == "jsonlines") return Framing::json_lines;
  if (formatter == "sse") return Framing::events;
  if (!formatter.is_null()) refuse_value(formatter, "output_formatter", "json, jsonlines or sse");
  return options.tgi_compat ? Framing::events : Framing::json_lines;
}

void apply_do_sample(bool samples, const Options& options, Call& call) {
  SamplingParams& defaults = call.defaults.params;
  if (!samples) {
    // A negative temperature is not overridden, so that validate() refuses it.
    call.forces_greedy = call.params.temperature.value_or(0) >= 0;
  } else if (options.trtllm_defaults) {
    defaults.temperature = 0.8;
    defaults.top_k = 5;
    defaults.top_p = 0.85;
  } else {
    defaults.temperature = 1;
  }
}

void apply_num_beams(std::int64_t width, Call& call) {
  if (width < 1) refuse_value(width, "num_beams", "at least 1");
  if (width == 1) return;
  SamplingParams& params = call.params;
  // 1 is the documented default of best_of, which clients spell out.
  const std::int64_t best_of = params.best_of.value_or(1);
  if ((best_of != 1 && best_of != width) || params.use_beam_search == false) {
    throw InvalidRequest("num_beams", "disagrees with best_of or use_beam_search");
  }
  params.use_beam_search = true;
  params.best_of = width;
  call.aliases.emplace(call.aliases.begin(), "best_of", "num_beams");
  call.defaults.params.length_penalty = 1;
  call.defaults.params.early_stopping = EarlyStopping::heuristic;
}

// Text Generation Inference's {type, value}.
void read_grammar(const Json& grammar, Call& call) {
  if (grammar.is_null()) return;
  if (call.params.guided_decoding) {
    throw InvalidRequest("grammar", "cannot be combined with guided_decoding");
  }
  allow_keys(grammar, "grammar", {"type", "value"});
  const Json& type = member(grammar, "type");
  const Json* value = &member(grammar, "value");
  if (type != "regex" && type != "json" && type != "json_schema") {
    refuse_value(type, "grammar.type", "json, json_schema or regex");
  }
  if (type == "json_schema" && value->contains("schema")) value = &member(*value, "schema");
  call.params.guided_decoding = GuidedDecoding{
      type == "regex" ? GuidedDecoding::Kind::regex : GuidedDecoding::Kind::json,
      type != "regex" && value->is_object() ? dump_json(*value)
                                            : json_as<std::string>(*value, "grammar.value")};
  call.aliases.emplace_back("guided_decoding", "grammar");
}

// Has the engine make what the reply will show.
void plan_reply(const Json& fields, Call& call) {
  const SamplingParams& params = call.params;
  SamplingParams& defaults = call.defaults.params;
  ReplyOptions& reply = call.reply;
  const bool streams = reply.framing != Framing::json;
  if (streams && reply.is_list) throw InvalidRequest("inputs", "a list cannot be streamed");
  if (streams && params.n > 1) throw InvalidRequest("n", "a stream carries only one sequence");
  if (!streams && params.best_of > 1) defaults.n = params.best_of;
  if (flag(fields, "decoder_input_details", false)) {
    defaults.prompt_logprobs = 0;
    call.aliases.emplace_back("prompt_logprobs", "decoder_input_details");
  }

  const bool needs_details = params.n > 1 || params.best_of > 1 || params.logprob_count() > 0 ||
                             params.prompt_logprobs || defaults.prompt_logprobs ||
                             params.return_context_logits == true || params.detokenize == false ||
                             params.return_generation_logits == true;
  reply.details = flag(fields, "details", reply.tgi_compat || params.logprobs) || needs_details;
  reply.full_text = flag(fields, "return_full_text", false);
  if (streams || reply.details) defaults.logprobs = 0;
}

}  // namespace

bool is_openai_body(const Json& body) {
  return !member(body, "messages").is_null() || !member(body, "prompt").is_null();
}

Call read_call(const Json& body, const Options& options) {
  allow_keys(body, "body", {"inputs", "parameters", "stream", "model", "adapters"});
  UnsupportedFields{{}, R"([[], ""])", kNoAdapters}.check("adapters", member(body, "adapters"));
  const Json& fields = member(body, "parameters");

  Call call{.reply = {.tgi_compat = options.tgi_compat},
            .defaults = {"LMI default", {.max_tokens = kDefaultMaxTokens}}};
  read_inputs(member(body, "inputs"), call);
  if (!fields.is_null()) call.params = read_params(fields, "parameters", kDialect, call.aliases);
  call.reply.framing = read_framing(body, fields, options);
  if (const auto samples = optional_member<bool>(fields, "do_sample"))
    apply_do_sample(*samples, options, call);
  apply_num_beams(optional_member<std::int64_t>(fields, "num_beams").value_or(1), call);
  read_grammar(member(fields, "grammar"), call);
  plan_reply(fields, call);
  call.aliases.emplace_back("prompt", "inputs");
  call.aliases.emplace_back("max_tokens", "max_new_tokens");
  return call;
}

}  // namespace tokendraw::server::lmi
