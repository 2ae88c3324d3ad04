#include "server/triton/http_reply.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "server/service/json_text.h"

namespace tokendraw::server::triton {
namespace {

void append_element(std::string& out, const Tensor& tensor, std::size_t index) {
  if (tensor.type() == Datatype::bytes) {
    out += json_string(tensor.string(index));
  } else if (tensor.type() == Datatype::uint64) {
    append(out, "{}", tensor.number<std::uint64_t>(index));
  } else if (tensor.type() != Datatype::fp32) {
    append(out, "{}", tensor.number<std::int64_t>(index));
  } else if (const auto value = tensor.number<float>(index); std::isnan(value)) {
    out += "null";
  } else {  // JSON has no infinity.
    constexpr float kLargest = std::numeric_limits<float>::max();
    append(out, "{}", std::clamp(value, -kLargest, kLargest));
  }
}

void append_elements(std::string& out, const Tensor& tensor) {
  append_list(out, std::views::iota(std::size_t{0}, tensor.size()),
              [&](std::size_t index) { append_element(out, tensor, index); });
}

std::string opening(const InferRequest& request) {
  std::string out = "{";
  if (!request.id.empty()) append(out, R"("id":{},)", json_string(request.id));
  append(out, R"("model_name":"{}","model_version":"{}")", request.model->name, kModelVersion);
  return out;
}

}  // namespace

HttpReply infer_reply(const InferBody& body, const InferResponse& response) {
  std::string out = opening(body.request) + R"(,"outputs":)";
  std::vector<const Tensor*> binary;
  append_list(out, response.outputs, [&](const Tensor& tensor) {
    append(out, R"({{"name":"{}","datatype":"{}","shape":{},)", tensor.name(),
           to_string(tensor.type()), shape_text(tensor.shape()));
    if (body.is_binary(tensor.name())) {
      append(out, R"("parameters":{{"binary_data_size":{}}})", tensor.raw().size());
      binary.push_back(&tensor);
    } else {
      out += R"("data":)";
      append_elements(out, tensor);
    }
    out += '}';
  });
  out += '}';
  if (binary.empty()) return {std::move(out)};

  Headers headers = {{"Inference-Header-Content-Length", std::to_string(out.size())}};
  for (const Tensor* tensor : binary) out += tensor->raw();
  return {std::move(out), 200, "application/octet-stream", std::move(headers)};
}

std::string generate_text(const InferRequest& request, const InferResponse& response) {
  std::string out = opening(request);
  for (const Tensor& tensor : response.outputs) {
    append(out, R"(,"{}":)", tensor.name());
    tensor.size() == 1 ? append_element(out, tensor, 0) : append_elements(out, tensor);
  }
  out += '}';
  return out;
}

std::string metadata_text(const ModelSpec& model) {
  std::string out = fmt::format(R"({{"name":"{}","versions":["{}"],"platform":"{}","inputs":)",
                                model.name, kModelVersion, model.platform);
  const auto describe = [&](const TensorSpec& spec) {
    append(out, R"({{"name":"{}","datatype":"{}","shape":{}}})", spec.name, to_string(spec.type),
           shape_text(model.shape_of(spec)));
  };
  append_list(out, model.inputs, describe);
  out += R"(,"outputs":)";
  append_list(out, model.outputs, describe);
  return out + '}';
}

std::string config_text(const ModelSpec& model) {
  std::string out = fmt::format(
      R"({{"name":"{}","platform":"{}","backend":"{}","max_batch_size":{},"parameters":{{}},)"
      R"("model_transaction_policy":{{"decoupled":{}}},"input":)",
      model.name, model.platform, model.backend(), model.max_batch_size(), model.is_decoupled());
  const auto describe = [&](const TensorSpec& spec, std::string_view more) {
    append(out, R"({{"name":"{}","data_type":"TYPE_{}","dims":{}{}}})", spec.name,
           spec.type == Datatype::bytes ? "STRING" : to_string(spec.type), shape_text(spec.dims),
           more);
  };
  append_list(out, model.inputs, [&](const Input& input) {
    describe(input, fmt::format(R"(,"optional":{})", !input.is_required));
  });
  out += R"(,"output":)";
  append_list(out, model.outputs, [&](const TensorSpec& output) { describe(output, ""); });
  if (model.steps.empty()) return out + '}';

  const auto append_map = [&](const char* name, const EnsembleStep::TensorMap& map) {
    append(out, R"(,"{}":)", name);
    const auto write = [&](const auto& pair) {
      append(out, R"("{}":"{}")", pair.first, pair.second);
    };
    append_list(out, map, write, '{', '}');
  };
  out += R"(,"ensemble_scheduling":{"step":)";
  append_list(out, model.steps, [&](const EnsembleStep& step) {
    append(out, R"({{"model_name":"{}","model_version":{})", step.model, kModelVersion);
    append_map("input_map", step.inputs);
    append_map("output_map", step.outputs);
    out += '}';
  });
  return out + "}}";
}

std::string statistics_text(const CallStatistics& statistics,
                            const std::vector<const ModelSpec*>& models) {
  std::string out = R"({"model_stats":)";
  append_list(out, models, [&](const ModelSpec* model) {
    const CallTotals totals = statistics.of(model->name);
    append(out, R"({{"name":"{}","version":"{}","last_inference":{},"inference_count":{},)",
           model->name, kModelVersion, totals.last_call_ms, totals.rows);
    append(out, R"("execution_count":{},"batch_stats":[],"inference_stats":)",
           totals.success.count);
    const std::pair<const char*, CallTotals::Duration> durations[] = {
        {"success", totals.success},
        {"fail", totals.fail},
        {"queue", totals.queue},
        {"compute_input", totals.input},
        {"compute_infer", totals.compute},
        {"compute_output", totals.output},
        {"cache_hit", {}},
        {"cache_miss", {}}};
    const auto write = [&](const auto& named) {
      append(out, R"("{}":{{"count":{},"ns":{}}})", named.first, named.second.count,
             named.second.ns);
    };
    append_list(out, durations, write, '{', '}');
    out += '}';
  });
  return out + '}';
}

std::string error_text(const ApiError& error) {
  return fmt::format(R"({{"error":{}}})", json_string(error.what()));
}

}  // namespace tokendraw::server::triton
