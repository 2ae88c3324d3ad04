#include "server/triton/messages.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/service/limits.h"

namespace tokendraw::server::triton {
namespace {

constexpr std::size_t kMaxIdBytes = 1024;  // Every response of a stream repeats the id.

// Stock clients send some inputs empty or zero when they are not in use. LoRA's ids start at 0.
bool is_neutral(const Tensor& tensor) {
  if (tensor.size() == 0) return true;
  return tensor.size() <= kMaxPrompts && tensor.name() != "lora_task_id" &&
         tensor.raw().find_first_not_of('\0') == std::string::npos;
}

void check_shape(const Tensor& tensor, const ModelSpec& model, const Input& input) {
  const Shape wanted = model.shape_of(input);
  const auto fits = [](std::int64_t extent, std::int64_t want) {
    return want == -1 || extent == want;
  };
  if (std::ranges::equal(tensor.shape(), wanted, fits)) return;
  tensor.refuse(fmt::format("must have shape {}{}, got {}", shape_text(wanted),
                            model.is_batched() ? ", with the batch first" : "",
                            shape_text(tensor.shape())));
}

void check_names(const InferRequest& request) {
  const ModelSpec& model = *request.model;
  if (request.id.size() > kMaxIdBytes) {
    throw InvalidRequest("id", fmt::format("is limited to {} bytes", kMaxIdBytes));
  }
  check_tensor_count(std::max(request.inputs.size(), request.outputs.size()));
  for (const Tensor& tensor : request.inputs) {
    if (const Input* input = model.find_input(tensor.name())) {
      check_shape(tensor, model, *input);
    } else if (!dialect().find_unsupported(tensor.name()) || !is_neutral(tensor)) {
      model.refuse_input(tensor.name());
    }
    if (std::ranges::count(request.inputs, tensor.name(), &Tensor::name) > 1) {
      tensor.refuse("was sent twice");
    }
  }
  for (const std::string& output : request.outputs) {
    if (!model.find_output(output)) model.refuse_output(output);
  }
}

std::size_t batch_size(const InferRequest& request) {
  const auto first =
      std::ranges::find(request.inputs, request.model->inputs.front().name, &Tensor::name);
  if (first == request.inputs.end() || !request.model->is_batched()) return 1;
  const auto rows = static_cast<std::size_t>(first->shape().front());
  if (rows >= 1 && rows <= kMaxPrompts) return rows;
  first->refuse(fmt::format("a batch has 1 to {} rows, got {}", kMaxPrompts, rows));
}

RequestType request_type_named(const ModelSpec& model, std::string_view name) {
  if (name == "context_and_generation") return RequestType::context_and_generation;
  if (!model.find_input(kHandoverTensor)) {
    throw InvalidRequest("request_type", fmt::format("{} has no phases", model.name));
  }
  if (name == "context_only") return RequestType::context_only;
  if (name == "generation_only") return RequestType::generation_only;
  throw InvalidRequest("request_type",
                       "must be context_and_generation, context_only or generation_only");
}

}  // namespace

void check_tensor_count(std::size_t count, const char* field) {
  if (count <= kMaxTensors) return;
  throw InvalidRequest(field, fmt::format("a request names at most {} tensors", kMaxTensors));
}

void take_parameter(InferRequest& request, std::string_view name, std::string_view text) {
  if (name == "request_type") request.type = request_type_named(*request.model, text);
  if (name == "request_type" || dialect().ignores(name)) return;
  if (!request.model->find_input(name)) request.model->refuse_input(name);
  throw InvalidRequest(std::string(name), "is an input tensor, not a request parameter");
}

std::vector<Fields> read_rows(const InferRequest& request, FieldAliases& aliases) {
  check_names(request);
  std::vector<Fields> rows(batch_size(request));
  for (const Tensor& tensor : request.inputs) {
    const Input* input = request.model->find_input(tensor.name());
    if (!input || tensor.shape().front() == 0) continue;
    if (!input->stands_for.empty()) aliases.emplace_back(input->stands_for, input->name);
    if (!input->read) continue;

    // A single row serves the whole batch.
    const auto own_rows =
        static_cast<std::size_t>(request.model->is_batched() ? tensor.shape().front() : 1);
    if (own_rows != 1 && own_rows != rows.size()) {
      tensor.refuse(fmt::format("has {} rows in a batch of {}", own_rows, rows.size()));
    }
    if (own_rows < rows.size() && tensor.raw().size() * rows.size() > 4 * kMaxListEntries) {
      tensor.refuse("is too large to repeat for each row of the batch");
    }
    const std::size_t size = tensor.size() / own_rows;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      input->read({tensor, row % own_rows * size, size}, rows[row]);
    }
  }
  return rows;
}

void require_inputs(const ModelSpec& model, const Fields& row) {
  const bool has_first = row.text || row.input_ids || row.beams;
  if (has_first && (row.max_tokens || row.beam_lengths || !model.inputs[1].is_required)) return;
  throw InvalidRequest(std::string(model.inputs[has_first ? 1 : 0].name), "is required");
}

}  // namespace tokendraw::server::triton
