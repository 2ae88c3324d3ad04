#include "server/lmi/call.h"

#include <array>

#include "json/params_json.h"
#include "server/openai/members.h"
#include "server/openai/unsupported_field.h"
#include "server/service/limits.h"

namespace tokendraw::server::lmi {
namespace {

using openai::allow_keys;
using openai::UnsupportedField;

constexpr std::int64_t kDefaultMaxTokens = 30;

// Each parameter answers to its own name too.
struct Alias {
  std::string_view name;
  std::string_view parameter;
};

constexpr auto kAliases = std::to_array<Alias>({
    {"max_new_tokens", "max_tokens"},
    {"min_new_tokens", "min_tokens"},
    {"min_length", "min_tokens"},
    {"stop_sequences", "stop"},
    {"bad_sequences", "bad"},
    {"ignore_eos_token", "ignore_eos"},
    {"top_n_tokens", "logprobs"},
    {"truncate", "truncate_prompt_tokens"},
});

// Read by name below, but for `stream`, which counts only beside `inputs`.
constexpr auto kOwnFields = std::to_array<std::string_view>(
    {"do_sample", "num_beams", "details", "return_full_text", "decoder_input_details",
     "output_formatter", "grammar", "stream"});

constexpr std::string_view kNoAdapters = "LoRA adapters are not supported";

constexpr auto kUnsupportedFields = std::to_array<UnsupportedField>({
    {"penalty_alpha", "[0]"},
    {"watermark", "[false]"},
    {"spaces_between_special_tokens", "[true]"},
    {"adapter_id", "[]", kNoAdapters},
    {"decoding_strategy", "[]", "is not supported; do_sample and num_beams choose the strategy"},
});

[[noreturn]] void refuse_unknown_parameter(std::string_view name) {
  std::vector<std::string_view> known(kOwnFields.begin(), kOwnFields.end());
  for (const Alias& alias : kAliases) known.push_back(alias.name);
  for (const UnsupportedField& field : kUnsupportedFields) known.push_back(field.name);
  refuse_unknown(name, known);
}

void read_parameter(const Parameter& parameter, const std::string& spelling, const Json& value,
                    Call& call) {
  if (spelling == "stop" && value == false) return;  // TensorRT-LLM's flag for cancelling.
  const Json earlier = get_param(call.params, parameter);
  Parameter spelled = parameter;
  spelled.name = spelling;
  if (spelling == "top_k" && value.type() == Json::value_t::number_integer && value == -1) {
    call.params.top_k = 0;  // Not unset: it must beat the defaults.
  } else {
    set_param(call.params, spelled, value);
  }
  if (!earlier.is_null() && earlier != get_param(call.params, parameter)) {
    throw InvalidRequest(spelling, "differs from another field that also sets " +
                                       std::string(parameter.name) + "; send one of them");
  }
  call.aliases.emplace_back(parameter.name, spelling);
}

void read_parameters(const Json& fields, Call& call) {
  require_object(fields, "parameters");
  for (const auto& [name, value] : fields.get_ref<const Json::object_t&>()) {
    if (std::ranges::find(kOwnFields, name) != kOwnFields.end()) continue;
    const auto alias = std::ranges::find(kAliases, name, &Alias::name);
    const auto lacked = std::ranges::find(kUnsupportedFields, name, &UnsupportedField::name);
    const auto own_name = alias == kAliases.end() ? std::string_view(name) : alias->parameter;
    if (const Parameter* parameter = find_parameter(own_name)) {
      if (!value.is_null()) read_parameter(*parameter, name, value, call);
    } else if (lacked != kUnsupportedFields.end()) {
      require_neutral(*lacked, value);
    } else {
      refuse_unknown_parameter(name);
    }
  }
}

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

void read_do_sample(const Json& value, const Options& options, Call& call) {
  if (value.is_null()) return;
  SamplingParams& defaults = call.defaults.params;
  if (!json_as<bool>(value, "do_sample")) {
    // A negative temperature stays in sight, to be refused.
    call.forces_greedy = call.params.temperature.value_or(0) >= 0;
  } else if (options.trtllm_defaults) {
    defaults.temperature = 0.8;
    defaults.top_k = 5;
    defaults.top_p = 0.85;
  } else {
    defaults.temperature = 1;
  }
}

void read_num_beams(const Json& value, Call& call) {
  const std::int64_t width = value.is_null() ? 1 : json_as<std::int64_t>(value, "num_beams");
  if (width < 1) refuse_value(value, "num_beams", "at least 1");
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

  const bool needs_details = params.n > 1 || params.best_of > 1 || params.logprobs > 0 ||
                             params.prompt_logprobs || defaults.prompt_logprobs ||
                             params.return_context_logits == true || params.detokenize == false ||
                             params.return_generation_logits == true;
  reply.details = flag(fields, "details", reply.tgi_compat || params.logprobs) || needs_details;
  reply.full_text = flag(fields, "return_full_text", false);
  if (streams || reply.details) defaults.logprobs = 0;
}

}  // namespace

bool is_openai_body(const Json& body) {
  return body.contains("messages") || body.contains("prompt");
}

Call read_call(const Json& body, const Options& options) {
  allow_keys(body, "body", {"inputs", "parameters", "stream", "model", "adapters"});
  openai::require_neutral({"adapters", R"([[], ""])", kNoAdapters}, member(body, "adapters"));
  const Json& fields = member(body, "parameters");

  Call call{.reply = {.tgi_compat = options.tgi_compat},
            .defaults = {"LMI default", {.max_tokens = kDefaultMaxTokens}}};
  read_inputs(member(body, "inputs"), call);
  if (!fields.is_null()) read_parameters(fields, call);
  call.reply.framing = read_framing(body, fields, options);
  read_do_sample(member(fields, "do_sample"), options, call);
  read_num_beams(member(fields, "num_beams"), call);
  read_grammar(member(fields, "grammar"), call);
  plan_reply(fields, call);
  call.aliases.emplace_back("prompt", "inputs");
  call.aliases.emplace_back("max_tokens", "max_new_tokens");
  return call;
}

}  // namespace tokendraw::server::lmi
