#include "server/triton/inference.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/service/call_limits.h"
#include "server/triton/images.h"
#include "server/triton/text_models.h"
#include "server/triton/translate.h"

namespace tokendraw::server::triton {
namespace {

// The other inputs of such a request are dummies, so it is found before they are read.
bool is_stop_request(const InferRequest& request) {
  const ModelKind kind = request.model->kind;
  if (kind != ModelKind::tokens && kind != ModelKind::llmapi) return false;
  const auto stop = std::ranges::find(request.inputs, "stop", &Tensor::name);
  if (stop == request.inputs.end() || stop->size() == 0 || !stop->number<bool>(0)) return false;
  if (request.id.empty()) stop->refuse("needs the id of the request to stop");
  return true;
}

// The largest extents that any row asks for, of the scores of its prompt or of its output.
struct PaddedScores {
  double positions = 0;
  double logprobs = 0;
  double logits = 0;

  void widen(std::optional<std::int64_t> top, std::optional<bool> has_logits,
             const ModelLimits& model) {
    if (top) logprobs = std::max(logprobs, static_cast<double>(*top) + 1);
    if (has_logits == true) logits = static_cast<double>(model.vocab_size);
  }
  void lengthen(std::size_t length, const ModelLimits& model) {
    positions = std::max(positions, static_cast<double>(std::min(length, model.max_seq_len)));
  }
};

// One response holds every row, padded to the largest in each direction. So the limits on a reply
// are spent as if each row asked for the most that any does.
void check_padded_reply(const std::vector<Request>& requests, const Engine& engine) {
  if (requests.size() == 1) return;
  const ModelLimits& model = engine.limits();
  double lines = 0;
  double width = 1;
  PaddedScores prompt;
  PaddedScores output;
  for (const Request& request : requests) {
    const SamplingParams& params = request.params;
    const auto sequences = static_cast<double>(params.n.value_or(1));
    lines += params.use_beam_search == true ? 1 : sequences;
    if (params.use_beam_search == true) width = std::max(width, sequences);
    prompt.widen(params.prompt_logprobs, params.return_context_logits, model);
    output.widen(params.logprob_count(), params.return_generation_logits, model);
    output.lengthen(*params.max_tokens, model);
  }
  if (prompt.logprobs + prompt.logits > 0) {
    for (const Request& request : requests)
      prompt.lengthen(count_prompt_tokens(request, engine), model);
  }
  const auto padded = [&](double PaddedScores::* kind) {
    return lines * (prompt.positions * prompt.*kind + width * output.positions * output.*kind);
  };
  if (lines * width > kMaxSequences || padded(&PaddedScores::logprobs) > kMaxReplyLogprobs ||
      padded(&PaddedScores::logits) > kMaxReplyLogits) {
    throw InvalidRequest("inputs",
                         "padded to its largest row, this batch passes the limits on one reply");
  }
}

std::vector<ParamSource> row_sources(const Service& service, const ModelSpec& model,
                                     const Fields& row) {
  const bool is_llmapi = model.kind == ModelKind::llmapi;
  return service.sources(row_params(row, service.engine().tokenizer(), !is_llmapi),
                         is_llmapi ? kLlmapiDefaults : kDefaults);
}

Inference start_generation(Service& service, const InferRequest& request, Caller caller,
                           std::vector<Fields> rows, const FieldAliases& aliases,
                           std::unique_ptr<TimedCall> call) {
  const Engine& engine = service.engine();
  std::vector<Request> requests;
  std::vector<RowPlan> plans;
  for (Fields& row : rows) {
    if (row.stream == true && !caller.can_stream) {
      throw InvalidRequest(request.model->kind == ModelKind::text ? "stream" : "streaming",
                           "needs generate_stream or ModelStreamInfer");
    }
    SamplingParams params = merge(row_sources(service, *request.model, row));
    plans.emplace_back(row, params);
    if (request.type == RequestType::context_only) plans.back().generate_nothing();
    requests.push_back(
        row_request(row, std::move(params), rows.size() > 1, engine.limits().vocab_size));
    add_images(row, service.chat().image_placeholder(), requests.back());
  }
  Reservation phase_output = with_aliases(aliases, [&] {
    if (!caller.can_stream) check_padded_reply(requests, engine);
    return split_phases(service, request, caller.room, requests);
  });
  std::shared_ptr<RequestGroup> group = service.submit(std::move(requests), aliases);
  group->keep(std::move(phase_output));
  if (!request.id.empty()) group = service.named_groups().add(request.id, caller.stream, group);
  return {std::move(group),
          std::make_shared<Responder>(request, std::move(plans), engine, std::move(call))};
}

}  // namespace

Inference start_inference(Service& service, const InferRequest& request, Caller caller) {
  find_served_model(service, request.model->name);
  if (is_stop_request(request)) {
    service.named_groups().cancel(request.id, caller.stream);
    return {};
  }
  // As in Triton, an ensemble's call counts for the model in it that generates, too.
  std::vector counted{request.model->name};
  if (!request.model->steps.empty()) counted.emplace_back("tensorrt_llm");
  auto call = std::make_unique<TimedCall>(service.statistics(), std::move(counted));
  FieldAliases aliases;
  std::vector<Fields> rows = read_rows(request, aliases);
  for (const Fields& row : rows) require_inputs(*request.model, row);
  if (request.model->generates()) {
    return start_generation(service, request, caller, std::move(rows), aliases, std::move(call));
  }
  const Engine& engine = service.engine();
  InferResponse response =
      request.model->kind == ModelKind::preprocessing
          ? preprocess(request, rows, engine.tokenizer(), engine.limits().vocab_size)
          : postprocess(request, rows, engine.tokenizer());
  call->succeed(rows.size());
  return {.response = std::move(response)};
}

std::vector<ParamSource> param_sources(const Service& service, const InferRequest& request) {
  if (!request.model->generates()) {
    throw InvalidRequest("model", fmt::format("{} generates nothing", request.model->name));
  }
  FieldAliases aliases;
  const std::vector<Fields> rows = read_rows(request, aliases);
  return row_sources(service, *request.model, rows.front());
}

}  // namespace tokendraw::server::triton
