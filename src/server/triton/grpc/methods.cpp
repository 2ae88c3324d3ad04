#include "server/triton/grpc/methods.h"

#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <utility>

#include "health.pb.h"
#include "inference.pb.h"
#include "server/triton/phases.h"
#include "text/utf8.h"

namespace tokendraw::server::triton {
namespace {

// Debian 12's Protocol Buffers takes no string_view, so names are passed as strings.
namespace pb = ::inference;

// Bounds the number of fields before they are parsed, since an empty tensor takes two bytes on the
// wire and a hundred times that in memory. Returns the size of the longest raw_input_contents, the
// only field that may pass max_body_bytes.
std::size_t scan_fields(std::string_view bytes) {
  using google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                            static_cast<int>(bytes.size()));
  int longest = 0;
  for (std::size_t count = 0;; ++count) {
    check_tensor_count((count + 3) / 4);  // Inputs, contents, outputs and parameters.
    const int start = in.CurrentPosition();
    const std::uint32_t tag = in.ReadTag();
    if (tag == 0 || !WireFormatLite::SkipField(&in, tag)) return longest;
    if (WireFormatLite::GetTagFieldNumber(tag) ==
        pb::ModelInferRequest::kRawInputContentsFieldNumber) {
      longest = std::max(longest, in.CurrentPosition() - start);
    }
  }
}

template <typename Message>
Message parsed(std::string_view bytes) {
  scan_fields(bytes);
  Message message;
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return message;
  throw ApiError(400, "the message is not this method's request");
}

const ModelSpec& model_named(const Service& service, std::string_view bytes) {
  const auto model = parsed<pb::ModelName>(bytes);
  return find_served_model(service, model.name(), model.version());
}

std::string verdict(bool yes) {
  pb::Verdict reply;
  reply.set_yes(yes);
  return reply.SerializeAsString();
}

std::string server_live(const Service&, std::string_view) { return verdict(true); }

std::string server_ready(const Service& service, std::string_view) {
  return verdict(!service.is_draining());
}

std::string model_ready(const Service& service, std::string_view bytes) {
  const auto model = parsed<pb::ModelName>(bytes);
  return verdict(!service.is_draining() &&
                 std::ranges::count(served_models(service), model.name(), &ModelSpec::name) > 0 &&
                 (model.version().empty() || model.version() == kModelVersion));
}

std::string health(const Service& service, std::string_view bytes) {
  using Reply = ::grpc::health::v1::HealthCheckResponse;
  const auto request = parsed<::grpc::health::v1::HealthCheckRequest>(bytes);
  if (!request.service().empty() && request.service() != "inference.GRPCInferenceService") {
    throw ApiError(404, "this server has only inference.GRPCInferenceService");
  }
  Reply reply;
  reply.set_status(service.is_draining() ? Reply::NOT_SERVING : Reply::SERVING);
  return reply.SerializeAsString();
}

std::string server_metadata(const Service&, std::string_view) {
  pb::ServerMetadataResponse reply;
  reply.set_name("tokendraw");
  reply.set_version(TOKENDRAW_VERSION);
  for (const std::string_view extension : kExtensions) reply.add_extensions(std::string(extension));
  return reply.SerializeAsString();
}

template <typename Message>
void describe(Message& tensor, std::string_view name, Datatype type, const Shape& shape) {
  tensor.set_name(std::string(name));
  tensor.set_datatype(std::string(to_string(type)));
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
}

std::string model_metadata(const Service& service, std::string_view bytes) {
  const ModelSpec& model = model_named(service, bytes);
  pb::ModelMetadataResponse reply;
  reply.set_name(std::string(model.name));
  reply.add_versions(std::string(kModelVersion));
  reply.set_platform(std::string(model.platform));
  for (const TensorSpec& spec : model.inputs) {
    describe(*reply.add_inputs(), spec.name, spec.type, model.shape_of(spec));
  }
  for (const TensorSpec& spec : model.outputs) {
    describe(*reply.add_outputs(), spec.name, spec.type, model.shape_of(spec));
  }
  return reply.SerializeAsString();
}

std::string model_config(const Service& service, std::string_view bytes) {
  const ModelSpec& model = model_named(service, bytes);
  pb::ModelConfigResponse reply;
  auto& config = *reply.mutable_config();
  config.set_name(std::string(model.name));
  config.set_platform(std::string(model.platform));
  config.set_backend(std::string(model.backend()));
  config.set_max_batch_size(static_cast<int>(model.max_batch_size()));
  config.mutable_model_transaction_policy()->set_decoupled(model.is_decoupled());
  const auto declare = [](auto* tensor, const TensorSpec& spec) {
    tensor->set_name(std::string(spec.name));
    tensor->set_data_type(static_cast<int>(spec.type));
    tensor->mutable_dims()->Add(spec.dims.begin(), spec.dims.end());
    return tensor;
  };
  for (const TensorSpec& spec : model.inputs) {
    declare(config.add_input(), spec)->set_optional(!spec.is_required);
  }
  for (const TensorSpec& spec : model.outputs) declare(config.add_output(), spec);
  for (const EnsembleStep& step : model.steps) {
    auto& entry = *config.mutable_ensemble_scheduling()->add_step();
    entry.set_model_name(std::string(step.model));
    entry.set_model_version(1);
    for (const auto& [own, shared] : step.inputs) (*entry.mutable_input_map())[own] = shared;
    for (const auto& [own, shared] : step.outputs) (*entry.mutable_output_map())[own] = shared;
  }
  return reply.SerializeAsString();
}

std::string model_statistics(const Service& service, std::string_view bytes) {
  const bool is_all = parsed<pb::ModelName>(bytes).name().empty();
  const auto set = [](auto* message, const CallTotals::Duration& duration) {
    message->set_count(duration.count);
    message->set_ns(duration.ns);
  };
  pb::ModelStatisticsResponse reply;
  for (const ModelSpec* model :
       is_all ? served_models(service) : std::vector{&model_named(service, bytes)}) {
    const CallTotals totals = service.statistics().of(model->name);
    auto& entry = *reply.add_model_stats();
    entry.set_name(std::string(model->name));
    entry.set_version(std::string(kModelVersion));
    entry.set_last_inference(totals.last_call_ms);
    entry.set_inference_count(totals.rows);
    entry.set_execution_count(totals.success.count);
    auto& durations = *entry.mutable_inference_stats();
    set(durations.mutable_success(), totals.success);
    set(durations.mutable_fail(), totals.fail);
    set(durations.mutable_queue(), totals.queue);
    set(durations.mutable_compute_input(), totals.input);
    set(durations.mutable_compute_infer(), totals.compute);
    set(durations.mutable_compute_output(), totals.output);
    set(durations.mutable_cache_hit(), {});
    set(durations.mutable_cache_miss(), {});
  }
  return reply.SerializeAsString();
}

std::string repository_index(const Service& service, std::string_view) {
  pb::RepositoryIndexResponse reply;
  for (const ModelSpec* model : served_models(service)) {
    auto& entry = *reply.add_models();
    entry.set_name(std::string(model->name));
    entry.set_version(std::string(kModelVersion));
    entry.set_state("READY");
  }
  return reply.SerializeAsString();
}

constexpr Method kMethods[] = {
    {"/grpc.health.v1.Health/Check", health, Access::open},
    {"/inference.GRPCInferenceService/ServerLive", server_live, Access::open},
    {"/inference.GRPCInferenceService/ServerReady", server_ready, Access::open},
    {"/inference.GRPCInferenceService/ModelReady", model_ready},
    {"/inference.GRPCInferenceService/ServerMetadata", server_metadata},
    {"/inference.GRPCInferenceService/ModelMetadata", model_metadata},
    {"/inference.GRPCInferenceService/ModelConfig", model_config},
    {"/inference.GRPCInferenceService/ModelStatistics", model_statistics},
    {"/inference.GRPCInferenceService/RepositoryIndex", repository_index},
    {"/inference.GRPCInferenceService/ModelInfer", nullptr},
    {"/inference.GRPCInferenceService/ModelStreamInfer", nullptr, Access::needs_key, true},
};

// The field of `contents` that holds elements of type T.
template <typename T>
const auto& contents_of(const pb::InferTensorContents& contents) {
  if constexpr (std::is_same_v<T, bool>) {
    return contents.bool_contents();
  } else if constexpr (std::is_same_v<T, float>) {
    return contents.fp32_contents();
  } else if constexpr (std::is_same_v<T, double>) {
    return contents.fp64_contents();
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return contents.int64_contents();
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    return contents.uint64_contents();
  } else if constexpr (std::is_signed_v<T>) {
    return contents.int_contents();
  } else {
    return contents.uint_contents();
  }
}

std::string raw_of(const pb::InferTensorContents& contents, Datatype type,
                   const std::string& field) {
  std::string raw;
  if (type == Datatype::bytes) {
    for (const std::string& text : contents.bytes_contents()) append_raw_string(raw, text);
  }
  visit_number_type(type, [&]<typename T>(T) {
    for (const auto value : contents_of<T>(contents)) {
      if constexpr (sizeof(T) < sizeof value) {
        if (!std::in_range<T>(value))
          throw InvalidRequest(field, "a value does not fit its datatype");
      }
      append_raw(raw, static_cast<T>(value));
    }
  });
  return raw;
}

void refuse_parameters(const auto& tensor) {
  if (tensor.parameters().empty()) return;
  throw InvalidRequest(printable(tensor.name()),
                       printable(tensor.parameters().begin()->first) + " is not supported");
}

void fill(pb::ModelInferResponse& reply, const InferRequest& request,
          const InferResponse& response) {
  if (request.model) reply.set_model_name(std::string(request.model->name));
  reply.set_model_version(std::string(kModelVersion));
  reply.set_id(request.id);
  // Triton's Python client reads numbers only from the raw contents.
  for (const Tensor& tensor : response.outputs) {
    describe(*reply.add_outputs(), tensor.name(), tensor.type(), tensor.shape());
    reply.add_raw_output_contents(tensor.raw());
  }
}

}  // namespace

const Method* find_method(std::string_view path) {
  const auto* found = std::ranges::find(kMethods, path, &Method::path);
  return found == std::end(kMethods) ? nullptr : found;
}

void read_infer_message(const Service& service, std::string_view bytes, GrpcRequest& request) {
  check_body_size(service, bytes.size() - scan_fields(bytes));
  auto message = parsed<pb::ModelInferRequest>(bytes);
  request.id = message.id();
  request.model =
      &find_model(service.triton_models(), message.model_name(), message.model_version());
  for (const auto& [name, value] : message.parameters()) {
    take_parameter(request, name, value.string_param());
    if (name == "triton_enable_empty_final_response")
      request.takes_empty_response = value.bool_param();
  }
  const bool is_raw = message.raw_input_contents_size() > 0;
  if (is_raw && message.raw_input_contents_size() != message.inputs_size()) {
    throw InvalidRequest("raw_input_contents", "must have one entry for each input");
  }
  for (int i = 0; i < message.inputs_size(); ++i) {
    const pb::InferTensor& input = message.inputs(i);
    const std::string field = printable(input.name());
    refuse_parameters(input);
    if (is_raw && input.contents().ByteSizeLong() > 0) {
      throw InvalidRequest(field, "has contents beside raw_input_contents");
    }
    const Datatype type = datatype_named(input.datatype(), field);
    request.inputs.emplace_back(input.name(), type,
                                Shape(input.shape().begin(), input.shape().end()),
                                is_raw ? std::move(*message.mutable_raw_input_contents(i))
                                       : raw_of(input.contents(), type, field));
  }
  request.counted_bytes =
      ordinary_body_bytes(service, request, bytes.size(), is_raw ? bytes.size() : 0);
  for (const auto& output : message.outputs()) {
    refuse_parameters(output);
    request.outputs.push_back(output.name());
  }
}

std::string unary_message(const InferRequest& request, const InferResponse& response) {
  pb::ModelInferResponse reply;
  fill(reply, request, response);
  return reply.SerializeAsString();
}

std::string stream_message(const InferRequest& request, const InferResponse& response, bool is_last,
                           const ApiError* error) {
  pb::ModelStreamInferResponse reply;
  pb::ModelInferResponse& inner = *reply.mutable_infer_response();
  fill(inner, request, response);
  (*inner.mutable_parameters())["triton_final_response"].set_bool_param(is_last);
  if (error) reply.set_error_message(protobuf_text(*error));
  return reply.SerializeAsString();
}

std::string protobuf_text(const ApiError& error) {
  std::string text;
  Utf8Decoder().push(std::string_view(error.what()).substr(0, 2000), text);
  return text;
}

}  // namespace tokendraw::server::triton
