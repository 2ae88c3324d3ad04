#include "server/triton/models.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "params/suggestion.h"
#include "server/service/api_error.h"
#include "server/service/limits.h"
#include "server/triton/wire.h"

namespace tokendraw::server::triton {
namespace {

[[noreturn]] void refuse_name(std::string_view name, std::string_view role, const ModelSpec& model,
                              const auto& specs) {
  if (const UnsupportedFields* fields = dialect().find_unsupported(name)) {
    throw InvalidRequest(std::string(name), std::string(fields->problem));
  }
  std::vector<std::string_view> names(specs.size());
  std::ranges::transform(specs, names.begin(), &TensorSpec::name);
  throw InvalidRequest(printable(name), fmt::format("is not an {} of {}{}", role, model.name,
                                                    did_you_mean(name, names)));
}

template <typename T, typename Owner>
Input input(std::string_view name, std::optional<T> Owner::* field,
            std::string_view stands_for = {}) {
  const auto read = [field](const Slice& slice, Fields& fields) {
    std::optional<T> value = Wire<T>::read(slice);
    if (!value) return;
    if (fields.*field && fields.*field != value) {
      slice.tensor.refuse("was also sent under another name, with another value");
    }
    fields.*field = std::move(value);
  };
  return {{name, Wire<T>::kType, Wire<T>::dims()}, stands_for, read};
}

Input parameter_input(std::string_view name, std::string_view parameter) {
  return std::visit([&](auto field) { return input(name, field, parameter); },
                    find_parameter(parameter)->field);
}

Input required(Input input) {
  input.is_required = true;
  return input;
}

// A hint on how to run a request, which cannot change its output.
Input ignored_input(std::string_view name, std::int64_t extent, Datatype type = Datatype::int32) {
  return {{name, type, {extent}}};
}

// `inputs` are the model's own, whose names win.
std::vector<Input> generation_inputs(std::vector<Input> inputs) {
  const auto add = [&](Input next) {
    if (std::ranges::count(inputs, next.name, &Input::name) == 0) inputs.push_back(std::move(next));
  };
  for (const Parameter& row : parameters()) add(parameter_input(row.name, row.name));
  for (const Alias& alias : dialect().aliases) add(parameter_input(alias.name, alias.parameter));
  for (const Input& next : {
           input("beam_width", &Fields::beam_width, "best_of"),
           input("pad_id", &Fields::pad_id),
           input("stop_words_list", &Fields::stop_words_list, "stop"),
           input("embedding_bias_words", &Fields::bias_words),
           input("embedding_bias_weights", &Fields::bias_weights, "logit_bias"),
           input("guided_decoding_guide_type", &Fields::guide_type),
           input("guided_decoding_guide", &Fields::guide, "guided_decoding"),
           input("draft_input_ids", &Fields::draft_ids, "draft"),
           input("draft_logits", &Fields::draft_logits),
           input("draft_acceptance_threshold", &Fields::draft_threshold),
           input("stream", &Fields::stream),
           input("streaming", &Fields::stream),
           input("exclude_input_in_output", &Fields::exclude_input),
           input("return_log_probs", &Fields::return_log_probs, "logprobs"),
           input("output_log_probs", &Fields::return_log_probs, "logprobs"),
           input("return_perf_metrics", &Fields::return_perf_metrics),
           input("return_kv_cache_reuse_stats", &Fields::return_perf_metrics),
           input("return_num_input_tokens", &Fields::return_num_input_tokens),
           input("return_num_output_tokens", &Fields::return_num_output_tokens),
           Input{{kHandoverTensor, Datatype::uint8, {-1}}, "handover"},
           ignored_input("num_draft_tokens", 1),
           ignored_input("use_draft_logits", 1, Datatype::boolean),
           ignored_input("retention_token_range_starts", -1),
           ignored_input("retention_token_range_ends", -1),
           ignored_input("retention_token_range_priorities", -1),
           ignored_input("retention_token_range_durations_ms", -1),
           ignored_input("retention_decode_priority", 1),
           ignored_input("retention_decode_duration_ms", 1),
           ignored_input("lookahead_window_size", 1),
           ignored_input("lookahead_ngram_size", 1),
           ignored_input("lookahead_verification_set_size", 1),
       }) {
    add(next);
  }
  return inputs;
}

// What return_perf_metrics gives under the same names in every set.
std::span<const TensorSpec> perf_outputs() {
  using enum Datatype;
  static const TensorSpec kOutputs[] = {
      {"kv_cache_alloc_new_blocks", int32, {1}},
      {"kv_cache_alloc_total_blocks", int32, {1}},
      {"arrival_time_ns", int64, {1}},
      {"first_scheduled_time_ns", int64, {1}},
      {"first_token_time_ns", int64, {1}},
      {"last_token_time_ns", int64, {1}},
      {"acceptance_rate", fp32, {1}},
      {"total_accepted_draft_tokens", int32, {1}},
      {"total_draft_tokens", int32, {1}},
  };
  return kOutputs;
}

// The path of the text. The other inputs go to the engine as they are.
std::vector<EnsembleStep> ensemble_steps(bool has_lengths) {
  std::vector<EnsembleStep> steps = {
      {"preprocessing",
       {{"QUERY", "text_input"}, {"REQUEST_OUTPUT_LEN", "max_tokens"}},
       {{"INPUT_ID", "_ids"},
        {"REQUEST_INPUT_LEN", "_lengths"},
        {"REQUEST_OUTPUT_LEN", "_max_tokens"}}},
      {"tensorrt_llm",
       {{"input_ids", "_ids"},
        {"input_lengths", "_lengths"},
        {"request_output_len", "_max_tokens"}},
       {{"output_ids", "output_ids"}}},
      {"postprocessing", {{"TOKENS_BATCH", "output_ids"}}, {{"OUTPUT", "text_output"}}}};
  if (has_lengths) {
    steps[1].outputs.emplace_back("sequence_length", "sequence_length");
    steps[2].inputs.emplace_back("SEQUENCE_LENGTH", "sequence_length");
  }
  return steps;
}

// A model of the gpt set, from its namesake in the inflight set.
ModelSpec gpt_model(ModelSpec model) {
  model.set = "gpt";
  if (model.kind == ModelKind::text) {
    model.outputs.front().dims = {-1, -1};
    model.steps = ensemble_steps(false);
  } else if (model.kind == ModelKind::tokens) {
    model.platform = "python";
    model.outputs.push_back({"log_probs", Datatype::fp32, {-1, -1}});
  } else if (model.kind == ModelKind::postprocessing) {
    model.inputs[1].is_required = false;
  }
  return model;
}

ModelSpec llmapi_model() {
  using enum Datatype;
  ModelSpec model{
      .name = "tensorrt_llm",
      .kind = ModelKind::llmapi,
      .platform = "python",
      .inputs = {required(input("text_input", &Fields::text, "prompt")),
                 input("streaming", &Fields::stream), input("stop", &Fields::cancel),
                 input("return_finish_reason", &Fields::return_finish_reason),
                 input("return_stop_reason", &Fields::return_stop_reason),
                 input("return_cumulative_logprob", &Fields::return_log_probs, "logprobs"),
                 input("sampling_param_exclude_input_from_output", &Fields::exclude_input),
                 input("sampling_param_return_perf_metrics", &Fields::return_perf_metrics)},
      .outputs = {{"text_output", bytes, {-1}},
                  {"finish_reason", bytes, {-1}},
                  {"stop_reason", bytes, {-1}},
                  {"cumulative_logprob", fp32, {-1}},
                  {"kv_cache_reused_block", int32, {1}},
                  {"kv_cache_missed_block", int32, {1}},
                  {"kv_cache_hit_rate", fp32, {1}}},
      .set = "llmapi"};
  model.outputs.insert(model.outputs.end(), perf_outputs().begin(), perf_outputs().end());
  static std::deque<std::string> names;
  // The parameters that ask for what this model has no output for are left out.
  constexpr std::string_view kUnanswered[] = {
      "logprobs",   "logprob_token_ids",     "prompt_logprobs",
      "detokenize", "return_context_logits", "return_generation_logits"};
  for (const Parameter& row : parameters()) {
    if (std::ranges::count(kUnanswered, row.name) > 0) continue;
    names.push_back(fmt::format("{}{}", kLlmapiPrefix, row.name));
    model.inputs.push_back(parameter_input(names.back(), row.name));
  }
  return model;
}

std::vector<ModelSpec> inflight_models() {
  using enum Datatype;
  std::vector<TensorSpec> generated = {
      {"text_output", bytes, {-1}},
      {"output_ids", int32, {-1, -1}},
      {"sequence_length", int32, {-1}},
      {"finish_reason", bytes, {-1}},
      {"output_seed", uint64, {1}},
      {"cum_log_probs", fp32, {-1}},
      {"output_log_probs", fp32, {-1, -1}},
      {"output_top_ids", int32, {-1, -1, -1}},
      {"output_top_log_probs", fp32, {-1, -1, -1}},
      {"prompt_log_probs", fp32, {-1}},
      {"prompt_top_ids", int32, {-1, -1}},
      {"prompt_top_log_probs", fp32, {-1, -1}},
      {"context_logits", fp32, {-1, -1}},
      {"generation_logits", fp32, {-1, -1, -1}},
      {"batch_index", int32, {1}},
      {"sequence_index", int32, {1}},
      {"num_input_tokens", int32, {1}},
      {"num_output_tokens", int32, {1}},
      {"kv_cache_reused_blocks", int32, {1}},
      {kHandoverTensor, uint8, {-1}},
  };
  generated.insert(generated.end(), perf_outputs().begin(), perf_outputs().end());
  const std::vector<Input> from_text =
      generation_inputs({required(input("text_input", &Fields::text, "prompt")),
                         required(parameter_input("max_tokens", "max_tokens")),
                         input("image_url_input", &Fields::image_urls, "image"),
                         input("image_bytes_input", &Fields::image_pixels, "image"),
                         Input{{"image_sizes_input", int64, {-1, 2}}}});
  const std::vector<Input> from_tokens = generation_inputs(
      {required(input("input_ids", &Fields::input_ids, "prompt")),
       required(parameter_input("request_output_len", "max_tokens")),
       input("input_lengths", &Fields::input_length), input("stop", &Fields::cancel)});
  return {
      {"ensemble", ModelKind::text, "ensemble", from_text, generated, false, false,
       ensemble_steps(true)},
      {"tensorrt_llm_bls", ModelKind::text, "python", from_text, generated, true},
      {"tensorrt_llm", ModelKind::tokens, "tensorrtllm", from_tokens, generated},
      {"preprocessing",
       ModelKind::preprocessing,
       "python",
       {required(input("QUERY", &Fields::text)),
        required(parameter_input("REQUEST_OUTPUT_LEN", "max_tokens")),
        parameter_input("BAD_WORDS_DICT", "bad"), parameter_input("STOP_WORDS_DICT", "stop"),
        input("EMBEDDING_BIAS_WORDS", &Fields::bias_words),
        input("EMBEDDING_BIAS_WEIGHTS", &Fields::bias_weights), parameter_input("END_ID", "end_id"),
        input("PAD_ID", &Fields::pad_id),
        parameter_input("add_special_tokens", "add_special_tokens")},
       {{"INPUT_ID", int32, {-1}},
        {"REQUEST_INPUT_LEN", int32, {1}},
        {"REQUEST_OUTPUT_LEN", int32, {-1}},
        {"BAD_WORDS_IDS", int32, {2, -1}},
        {"STOP_WORDS_IDS", int32, {2, -1}},
        {"EMBEDDING_BIAS", fp32, {-1}},
        {"OUT_END_ID", int32, {1}},
        {"OUT_PAD_ID", int32, {1}}}},
      {"postprocessing",
       ModelKind::postprocessing,
       "python",
       {required(input("TOKENS_BATCH", &Fields::beams)),
        required(input("SEQUENCE_LENGTH", &Fields::beam_lengths)),
        parameter_input("skip_special_tokens", "skip_special_tokens")},
       {{"OUTPUT", bytes, {-1}}}},
      {"disaggregated_serving_bls", ModelKind::tokens, "python", from_tokens, generated, true,
       true},
  };
}

std::vector<ModelSpec> make_models() {
  std::vector<ModelSpec> all = inflight_models();
  for (const ModelSpec& model : inflight_models()) {
    if (!model.name.ends_with("_bls")) all.push_back(gpt_model(model));
  }
  all.push_back(llmapi_model());
  return all;
}

}  // namespace

std::size_t ModelSpec::max_batch_size() const { return is_batched() ? kMaxPrompts : 0; }

Shape ModelSpec::shape_of(const TensorSpec& tensor) const {
  Shape shape(is_batched() ? 1 : 0, -1);
  for (const std::int64_t extent : tensor.dims) shape.push_back(extent);
  return shape;
}

const Input* ModelSpec::find_input(std::string_view input) const {
  const auto found = std::ranges::find(inputs, input, &Input::name);
  return found == inputs.end() ? nullptr : &*found;
}

const TensorSpec* ModelSpec::find_output(std::string_view output) const {
  const auto found = std::ranges::find(outputs, output, &TensorSpec::name);
  return found == outputs.end() ? nullptr : &*found;
}

void ModelSpec::refuse_input(std::string_view input) const {
  refuse_name(input, "input", *this, inputs);
}

void ModelSpec::refuse_output(std::string_view output) const {
  refuse_name(output, "output", *this, outputs);
}

std::span<const ModelSpec> models() {
  static const std::vector<ModelSpec> kModels = make_models();
  return kModels;
}

const ModelSpec& find_model(std::string_view set, std::string_view name, std::string_view version) {
  std::string names;
  for (const ModelSpec& model : models()) {
    if (model.set != set) continue;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", model.name);
    if (model.name != name) continue;
    if (version.empty() || version == kModelVersion) return model;
    throw ApiError(404, fmt::format("{} has only version {}", name, kModelVersion));
  }
  throw ApiError(404, fmt::format("unknown model '{}'; the models are {}", printable(name), names));
}

const Dialect& dialect() {
  static const Dialect kDialect{
      // TensorRT-LLM's own client adds "Streaming".
      .ignored = {"triton_*", "sequence_id", "sequence_start", "sequence_end", "priority",
                  "timeout", "binary_data_output", "Streaming"},
      .aliases = triton_aliases(),
      // Their values are tensors, so read_rows() decides which are neutral.
      .unsupported = {
          {{"lora_task_id", "lora_weights", "lora_config"}, "[]", "this server has no LoRA"},
          {{"prompt_embedding_table", "prompt_vocab_size", "prompt_table_extra_id",
            "prompt_table_extra_ids", "PROMPT_TABLE_EXTRA_ID"},
           "[]",
           "this server has no prompt tables"},
          {{"image_input", "image_bytes_input", "video_bytes_input", "image_url_input",
            "image_sizes_input", "cross_attention_mask", "skip_cross_attn_blocks",
            "mrope_rotary_cos_sin", "mrope_position_deltas", "IMAGE_BYTES", "VIDEO_BYTES",
            "IMAGE_URL", "IMAGE_SIZES"},
           "[]",
           "this server takes no video, and images only as the ensemble's "
           "image_url_input or image_bytes_input"},
          {{"decoder_text_input", "decoder_input_ids", "decoder_input_lengths",
            "encoder_input_features", "encoder_output_lengths", "DECODER_QUERY"},
           "[]",
           "this server has no encoder-decoder models"}}};
  return kDialect;
}

}  // namespace tokendraw::server::triton
