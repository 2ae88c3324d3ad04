#include "server/triton/phases.h"

#include <fmt/format.h>

#include <algorithm>

namespace tokendraw::server::triton {
namespace {

// Stock clients send the inputs that they do not use as empty ones.
const Tensor* find_handover(const InferRequest& request) {
  const auto found = std::ranges::find(request.inputs, kHandoverTensor, &Tensor::name);
  return found == request.inputs.end() || found->size() == 0 ? nullptr : &*found;
}

void check_phase(const Service& service, const InferRequest& request, std::size_t rows) {
  const auto refuse = [&](std::string_view problem) {
    throw InvalidRequest(request.type == RequestType::context_and_generation
                             ? std::string(kHandoverTensor)
                             : "request_type",
                         std::string(problem));
  };
  if (!disagg::is_on(service)) refuse(disagg::kOff);
  if (request.model->joins_phases) {
    refuse(fmt::format("{} runs both phases; send one to tensorrt_llm", request.model->name));
  }
  if (rows > 1) refuse("one phase takes a batch of one row");
  if ((request.type == RequestType::generation_only) != (find_handover(request) != nullptr)) {
    throw InvalidRequest(std::string(kHandoverTensor),
                         "goes with the request_type generation_only, and that needs it");
  }
}

}  // namespace

std::vector<const ModelSpec*> served_models(const Service& service) {
  std::vector<const ModelSpec*> served;
  for (const ModelSpec& model : models()) {
    const bool lacks_key = model.joins_phases && !disagg::is_on(service);
    if (model.set == service.triton_models() && !lacks_key) served.push_back(&model);
  }
  return served;
}

const ModelSpec& find_served_model(const Service& service, std::string_view name,
                                   std::string_view version) {
  const ModelSpec& model = find_model(service.triton_models(), name, version);
  if (!model.joins_phases || disagg::is_on(service)) return model;
  throw ApiError(404, fmt::format("{}: {}", name, disagg::kOff));
}

void check_body_size(const Service& service, std::size_t bytes) {
  if (bytes <= service.limits().max_body_bytes) return;
  throw ApiError(413,
                 fmt::format("the body is over the limit of {} bytes; only {} may go beyond it, "
                             "and only as binary data",
                             service.limits().max_body_bytes, kHandoverTensor));
}

std::size_t ordinary_body_bytes(const Service& service, const InferRequest& request,
                                std::size_t body_bytes, std::size_t binary_bytes) {
  const Tensor* tensor = find_handover(request);
  if (tensor && tensor->type() == Datatype::uint8)
    body_bytes -= std::min(tensor->size(), binary_bytes);
  check_body_size(service, body_bytes);
  return body_bytes;
}

Reservation split_phases(const Service& service, const InferRequest& request, const ReplyRoom& room,
                         std::vector<Request>& requests) {
  const Tensor* tensor = find_handover(request);
  if (request.type == RequestType::context_and_generation && !tensor) return {};
  check_phase(service, request, requests.size());
  Request& only = requests.front();
  if (!tensor) {
    only.context_only = true;
    const std::size_t bytes = disagg::max_handover_bytes(service, only);
    if (bytes <= room.bytes) return service.memory().handovers.reserve(bytes);
    throw InvalidRequest(
        std::string(kHandoverTensor),
        fmt::format("would have {} bytes, and {} is the limit {}", bytes, room.bytes, room.advice));
  }
  if (tensor->type() != Datatype::uint8 || tensor->shape().front() != 1) {
    tensor->refuse("must be one row of UINT8, as the context phase gave it");
  }
  only.handover = disagg::open_handover(service, tensor->raw());
  return {};
}

void add_phase_output(const Engine& engine, const Output& output, InferResponse& response) {
  if (!output.handover) return;
  std::string bytes = engine.handover_seal()->seal(*output.handover);
  const Shape shape = {1, std::ssize(bytes)};
  response.outputs.emplace_back(std::string(kHandoverTensor), Datatype::uint8, shape,
                                std::move(bytes));
}

}  // namespace tokendraw::server::triton
