#include "json/params_json.h"

#include <charconv>

#include "json/fields.h"

namespace tokendraw {
namespace {

using GuideKind = GuidedDecoding::Kind;

constexpr std::string_view kGuideKinds =
    "json, json_object, regex, grammar, choice and structural_tag";

// Reads a value into a field of each type in the table.
class ParamReader {
 public:
  ParamReader(const Json& value, std::string_view name) : value_(value), name_(name) {}

  template <typename T>
  void read(std::optional<T>& field) const {
    field = json_as<T>(value_, name_);
  }

  template <typename T>
  void read(std::optional<std::vector<T>>& field) const {
    field = json_as_list<T>(value_, name_);
  }

  void read(std::optional<std::vector<std::string>>& field) const {
    if (!value_.is_string() && !value_.is_array()) refuse("a string or a list of strings");
    field = value_.is_string() ? std::vector{value_.get<std::string>()}
                               : json_as_list<std::string>(value_, name_);
  }

  // In a flat list, as TensorRT-LLM writes it, each id is a sequence of its own.
  void read(std::optional<std::vector<std::vector<TokenId>>>& field) const {
    if (!value_.is_array() || value_.empty() || value_.front().is_array()) {
      field = json_as_list<std::vector<TokenId>>(value_, name_);
      return;
    }
    const std::vector<TokenId> ids = json_as_list<TokenId>(value_, name_);
    field.emplace();
    for (const TokenId id : ids) field->push_back({id});
  }

  void read(std::optional<std::map<TokenId, double>>& field) const {
    constexpr std::string_view kBiases = "an object of token ids and numbers, or a list of pairs";
    std::map<TokenId, double> biases;
    if (value_.is_array()) {
      for (const Json& pair : value_) {
        if (!pair.is_array() || pair.size() != 2) refuse(kBiases);
        biases[json_as<TokenId>(pair[0], name_)] += read_bias(pair[1]);
      }
    } else {
      if (!value_.is_object()) refuse(kBiases);
      for (const auto& [key, bias] : members_of(value_, name_)) {
        TokenId id = 0;
        std::from_chars(key.data(), key.data() + key.size(), id);
        // One spelling for each id, so that two keys cannot name the same token.
        if (std::to_string(id) != key) fail("key " + describe_json(key) + " is not a token id");
        biases[id] = read_bias(bias);
      }
    }
    field = std::move(biases);
  }

  void read(std::optional<LogprobsMode>& field) const {
    if (value_ != "raw" && value_ != "processed") refuse(R"("raw" or "processed")");
    field = value_ == "raw" ? LogprobsMode::raw : LogprobsMode::processed;
  }

  void read(std::optional<EarlyStopping>& field) const {
    if (value_.is_boolean()) {
      field = value_.get<bool>() ? EarlyStopping::at_once : EarlyStopping::heuristic;
    } else if (value_ == "never") {
      field = EarlyStopping::never;
    } else if (holds_integer<std::uint8_t>(value_) && value_.get<int>() <= 2) {
      field = static_cast<EarlyStopping>(value_.get<int>());
    } else {
      refuse(R"(0, 1, 2, false, true or "never")");
    }
  }

  void read(std::optional<GuidedDecoding>& field) const {
    std::optional<GuidedDecoding> guided;
    for (const auto& [key, guide] : members_of(value_, name_)) {
      // TensorRT-LLM's and vLLM's clients send all their keys, with these values for the unused.
      const bool is_switch = key == "json_object" || key.starts_with("disable_");
      if (guide.is_null() || (is_switch && guide == false)) continue;
      GuidedDecoding next = read_guide(key, guide);
      if (guided) fail("has both " + std::string(to_string(guided->kind)) + " and " + key);
      guided = std::move(next);
    }
    if (!guided) fail("needs one of " + std::string(kGuideKinds));
    field = std::move(guided);
  }

 private:
  // llama.cpp bans a token with false. A bias must be finite, and this one leaves no probability.
  double read_bias(const Json& bias) const {
    return bias == false ? -1e30 : json_as<double>(bias, name_);
  }

  GuidedDecoding read_guide(const std::string& key, const Json& guide) const {
    using enum GuidedDecoding::Kind;
    for (const GuideKind kind : {json, json_object, regex, grammar, choice, structural_tag}) {
      if (key != to_string(kind)) continue;
      const std::string path = std::string(name_) + "." + key;
      if (kind == choice) return {kind, "", json_as_list<std::string>(guide, path)};
      if (kind == json_object) {
        json_as<bool>(guide, path);
        return {kind};
      }
      if ((kind == json || kind == structural_tag) && !guide.is_string()) {
        if (!guide.is_object()) refuse_value(guide, path, "an object, or one as a string");
        return {kind, dump_json(guide)};
      }
      return {kind, json_as<std::string>(guide, path)};
    }
    fail("key " + describe_json(key) + " is not one of " + std::string(kGuideKinds));
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    refuse_value(value_, name_, expected);
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw InvalidRequest(std::string(name_), problem);
  }

  const Json& value_;
  std::string_view name_;
};

template <typename T>
Json param_json(const T& value) {
  return value;
}

Json param_json(const std::vector<float>& values) {
  Json list = Json::array();
  for (const float value : values) list.push_back(shortest_double(value));
  return list;
}

Json param_json(const std::map<TokenId, double>& biases) {
  Json::object_t object;
  for (const auto& [id, bias] : biases) object.emplace_back(std::to_string(id), bias);
  return object;
}

Json param_json(LogprobsMode mode) { return mode == LogprobsMode::raw ? "raw" : "processed"; }

Json param_json(EarlyStopping mode) {
  return mode == EarlyStopping::never ? Json("never") : Json(mode == EarlyStopping::at_once);
}

Json param_json(const GuidedDecoding& guided) {
  Json object;
  object[std::string(to_string(guided.kind))] =
      guided.kind == GuideKind::choice        ? Json(guided.choices)
      : guided.kind == GuideKind::json_object ? Json(true)
                                              : Json(guided.guide);
  return object;
}

}  // namespace

void set_param(SamplingParams& params, const Parameter& parameter, const Json& value) {
  const ParamReader reader(value, parameter.name);
  std::visit(
      [&](auto member) {
        value.is_null() ? (params.*member).reset() : reader.read(params.*member);
      },
      parameter.field);
}

SamplingParams params_from_json(const Json& object) {
  FieldAliases aliases;
  return read_params(object, "parameters", {}, aliases);
}

Json get_param(const SamplingParams& params, const Parameter& parameter) {
  if (!parameter.is_set(params)) return nullptr;
  return std::visit([&](auto member) { return param_json(*(params.*member)); }, parameter.field);
}

Json to_json(const SamplingParams& params) {
  Json object = Json::object();
  for (const Parameter& parameter : parameters()) {
    if (parameter.is_set(params)) object[parameter.name] = get_param(params, parameter);
  }
  return object;
}

}  // namespace tokendraw
