#include "server/triton/http_request.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

namespace tokendraw::server::triton {
namespace {

std::string_view text_of(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>() : std::string_view();
}

template <typename T>
T json_element(const Json& value, const std::string& field) {
  if constexpr (std::is_same_v<T, bool> || std::is_floating_point_v<T>) {
    return json_as<T>(value, field);
  } else {
    if (!holds_integer<T>(value)) refuse_value(value, field, "an integer that fits its datatype");
    return value.get<T>();
  }
}

// KServe allows flat and nested lists alike.
void append_json(std::string& raw, Datatype type, const Json& data, const std::string& field) {
  if (data.is_array()) {
    for (const Json& item : data) append_json(raw, type, item, field);
  } else if (type == Datatype::bytes) {
    append_raw_string(raw, json_as<std::string>(data, field));
  } else if (!visit_number_type(
                 type, [&]<typename T>(T) { append_raw(raw, json_element<T>(data, field)); })) {
    throw InvalidRequest(field, "FP16 and BF16 travel only as binary data");
  }
}

const Json& tensor_list(const Json& head, const char* key) {
  const Json& list = member(head, key);
  if (!list.is_null() && !list.is_array()) refuse_value(list, key, "a list");
  check_tensor_count(list.size(), key);
  return list;
}

// The one parameter that a tensor may have. Shared memory and classification are refused here.
const Json& tensor_parameter(const Json& entry, const std::string& field, std::string_view key) {
  const Json& parameters = member(entry, "parameters");
  if (!parameters.is_null()) allow_keys(parameters, field + ".parameters", {key});
  return member(parameters, key);
}

Tensor read_input(const Json& entry, std::string_view& binary) {
  allow_keys(entry, "inputs", {"name", "datatype", "shape", "data", "parameters"});
  auto name = json_as<std::string>(member(entry, "name"), "inputs.name");
  const std::string field = printable(name);
  const Datatype type =
      datatype_named(json_as<std::string>(member(entry, "datatype"), field + ".datatype"), field);
  Shape shape = json_as_list<std::int64_t>(member(entry, "shape"), field + ".shape");

  const Json& data = member(entry, "data");
  const Json& size = tensor_parameter(entry, field, "binary_data_size");
  if (data.is_null() == size.is_null()) {
    throw InvalidRequest(field, "needs either data or parameters.binary_data_size");
  }
  std::string raw;
  if (size.is_null()) {
    append_json(raw, type, data, field);
  } else {
    const auto bytes = json_as<std::uint64_t>(size, field + ".binary_data_size");
    if (bytes > binary.size()) {
      throw InvalidRequest(field,
                           fmt::format("binary_data_size is {}, and the body has {} bytes left",
                                       describe_json(size), binary.size()));
    }
    raw = binary.substr(0, bytes);
    binary.remove_prefix(bytes);
  }
  return {std::move(name), type, std::move(shape), std::move(raw)};
}

// The datatype that holds these values as they were written. Reading then converts or refuses it,
// as it does any tensor.
Datatype written_type(std::span<const Json> items, const TensorSpec& spec) {
  if (items.empty() || spec.type == Datatype::uint8) return spec.type;
  if (items.front().is_boolean()) return Datatype::boolean;
  if (!items.front().is_number()) return Datatype::bytes;
  if (spec.type == Datatype::fp32) return spec.dims == Shape{1} ? Datatype::fp64 : Datatype::fp32;
  const auto is_whole = [](const Json& item) {
    return item.is_number_unsigned() || holds_integer<std::int64_t>(item);
  };
  if (!std::ranges::all_of(items, is_whole)) return Datatype::fp64;
  return std::ranges::all_of(items, &Json::is_number_unsigned) && spec.type == Datatype::uint64
             ? Datatype::uint64
             : Datatype::int64;
}

// generate's values are flat lists, so the shape follows from their count: fixed extents divide it,
// and the innermost free extent takes the rest. That is the batch, if no other is free.
Shape generate_shape(Shape shape, std::int64_t count) {
  for (const std::int64_t extent : shape) count /= std::max<std::int64_t>(extent, 1);
  for (auto extent = shape.rbegin(); extent != shape.rend(); ++extent) {
    if (*extent == -1) *extent = std::exchange(count, 1);
  }
  return shape;
}

Tensor generate_input(const ModelSpec& model, const std::string& name, const Json& value) {
  const TensorSpec unsupported{name, Datatype::int32, {-1}};
  const TensorSpec* spec = model.find_input(name);
  if (!spec && !dialect().find_unsupported(name)) model.refuse_input(name);
  if (!spec) spec = &unsupported;

  // Inputs that hold JSON text take the object itself too.
  const bool takes_object = name.ends_with("logit_bias") || name.ends_with("guided_decoding") ||
                            name == "guided_decoding_guide";
  if (takes_object && value.is_object()) return generate_input(model, name, dump_json(value));

  const std::span<const Json> items =
      value.is_array() ? std::span(value.get_ref<const Json::array_t&>()) : std::span(&value, 1);
  const Datatype type = written_type(items, *spec);
  if (type == Datatype::boolean && spec->type != type && spec != &unsupported &&
      !name.ends_with("early_stopping")) {
    refuse_value(items.front(), name, to_string(spec->type));
  }
  std::string raw;
  for (const Json& item : items) {
    if (item.is_structured() && spec == &unsupported) model.refuse_input(name);
    if (item.is_structured()) refuse_value(item, name, "one value, or a flat list of values");
    append_json(raw, type, item, name);
  }
  return {name, type, generate_shape(model.shape_of(*spec), std::ssize(items)), std::move(raw)};
}

void read_generate_keys(const Json& object, bool is_top, InferRequest& request) {
  read_fields(object, is_top ? "body" : "parameters", dialect(),
              [&](const std::string& key, const Json& value) {
                if (key == "request_type") {
                  take_parameter(request, key, text_of(value));
                } else if (is_top && key == "id") {
                  request.id = json_as<std::string>(value, "id");
                } else if (is_top && key == "parameters") {
                  read_generate_keys(value, false, request);
                } else {
                  request.inputs.push_back(generate_input(*request.model, key, value));
                }
                return true;
              });
}

}  // namespace

bool InferBody::is_binary(std::string_view output) const {
  const auto choice = binary_choices.find(output);
  return choice == binary_choices.end() ? is_binary_by_default : choice->second;
}

InferBody read_infer(const ModelSpec& model, const Json& head, std::string_view binary) {
  allow_keys(head, "body",
             {"id", "parameters", "inputs", "outputs", "model_name", "model_version"});
  InferBody body{{&model, optional_member<std::string>(head, "id").value_or("")}};
  if (const Json& parameters = member(head, "parameters"); !parameters.is_null()) {
    read_fields(parameters, "parameters", dialect(),
                [&](const std::string& key, const Json& value) {
                  take_parameter(body.request, key, text_of(value));
                  return true;
                });
    body.is_binary_by_default = flag(parameters, "binary_data_output", false);
  }
  for (const Json& entry : tensor_list(head, "inputs")) {
    body.request.inputs.push_back(read_input(entry, binary));
  }
  if (!binary.empty()) {
    throw InvalidRequest("body", fmt::format("has {} bytes that no input takes", binary.size()));
  }
  for (const Json& entry : tensor_list(head, "outputs")) {
    allow_keys(entry, "outputs", {"name", "parameters"});
    const auto name = json_as<std::string>(member(entry, "name"), "outputs.name");
    const std::string field = printable(name);
    const Json& choice = tensor_parameter(entry, field, "binary_data");
    if (!choice.is_null()) body.binary_choices.emplace(name, json_as<bool>(choice, "binary_data"));
    body.request.outputs.push_back(name);
  }
  return body;
}

std::size_t json_length(std::string_view body, std::string_view head_length) {
  std::size_t length = body.size();
  const auto [end, error] =
      std::from_chars(head_length.data(), head_length.data() + head_length.size(), length);
  if (head_length.empty() ||
      (error == std::errc() && end == std::to_address(head_length.end()) && length <= body.size()))
    return length;
  throw InvalidRequest("Inference-Header-Content-Length",
                       fmt::format("must be a number of bytes up to {}", body.size()));
}

InferRequest read_generate(const ModelSpec& model, const Json& body) {
  InferRequest request{&model};
  read_generate_keys(body, true, request);
  return request;
}

}  // namespace tokendraw::server::triton
