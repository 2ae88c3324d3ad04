#include "server/triton/phases.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/service/call_limits.h"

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
  if (!service.handovers().are_on()) refuse(kHandoversOff);
  if (request.model->joins_phases) {
    refuse(fmt::format("{} runs both phases; send one to tensorrt_llm", request.model->name));
  }
  if (rows > 1) refuse("one phase takes a batch of one row");
  if ((request.type == RequestType::generation_only) != (find_handover(request) != nullptr)) {
    throw InvalidRequest(std::string(kHandoverTensor),
                         "goes with the request_type generation_only, and that needs it");
  }
}

std::shared_ptr<void> reserve_handover(const Service& service, const Request& request,
                                       const ReplyRoom& room) {
  check_call_limits({&request, 1}, service.engine());
  const std::size_t bytes = service.handovers().seal().max_bytes(
      count_prompt_tokens(request, service.engine()), PromptScoring::of(request.params));
  if (bytes <= room.bytes) return service.handovers().hold(bytes);
  throw InvalidRequest(
      std::string(kHandoverTensor),
      fmt::format("would have {} bytes, and {} is the limit {}", bytes, room.bytes, room.advice));
}

}  // namespace

std::span<const ModelSpec> served_models(const Service& service) {
  return models().first(models().size() - (service.handovers().are_on() ? 0 : 1));
}

const ModelSpec& find_served_model(const Service& service, std::string_view name,
                                   std::string_view version) {
  const ModelSpec& model = find_model(name, version);
  if (!model.joins_phases || service.handovers().are_on()) return model;
  throw ApiError(404, fmt::format("{}: {}", name, kHandoversOff));
}

std::size_t handover_bytes(const InferRequest& request) {
  const Tensor* tensor = find_handover(request);
  return tensor && tensor->type() == Datatype::uint8 ? tensor->size() : 0;
}

void check_body_size(const Service& service, std::size_t bytes_but_handover) {
  if (bytes_but_handover <= service.limits().max_body_bytes) return;
  throw ApiError(413,
                 fmt::format("the body is over the limit of {} bytes; only {} may go beyond it, "
                             "and only as binary data",
                             service.limits().max_body_bytes, kHandoverTensor));
}

std::shared_ptr<void> split_phases(const Service& service, const InferRequest& request,
                                   const ReplyRoom& room, std::vector<Request>& requests) {
  const Tensor* tensor = find_handover(request);
  if (request.type == RequestType::context_and_generation && !tensor) return nullptr;
  check_phase(service, request, requests.size());
  Request& only = requests.front();
  if (!tensor) {
    only.context_only = true;
    return reserve_handover(service, only, room);
  }
  if (tensor->type() != Datatype::uint8 || tensor->shape().front() != 1) {
    tensor->refuse("must be one row of UINT8, as the context phase gave it");
  }
  only.handover = service.handovers().open(tensor->raw());
  return nullptr;
}

}  // namespace tokendraw::server::triton
