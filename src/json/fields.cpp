#include "json/fields.h"

#include <algorithm>

#include "json/params_json.h"
#include "params/suggestion.h"

namespace tokendraw {
namespace {

// Null unless the value is a placeholder.
const Json* meaning_of(std::string_view field, const Json& value, const Dialect& dialect) {
  for (const auto& [name, sent, means] : dialect.placeholders) {
    const bool is_comparable =
        sent.is_number_float() || value.is_number_float() || sent.type() == value.type();
    if (name == field && is_comparable && sent == value) return &means;
  }
  return nullptr;
}

[[noreturn]] void refuse_field(std::string_view name, const Dialect& dialect) {
  std::vector<std::string_view> known = dialect.own;
  std::ranges::copy_if(dialect.ignored, std::back_inserter(known),
                       [](std::string_view one) { return !one.ends_with('*'); });
  for (const Alias& alias : dialect.aliases) known.push_back(alias.name);
  for (const UnsupportedFields& fields : dialect.unsupported) {
    known.insert(known.end(), fields.names.begin(), fields.names.end());
  }
  refuse_unknown(name, known);
}

// Its errors use the client's name.
void set_by_alias(SamplingParams& params, Parameter parameter, const Alias& alias,
                  const Json& value) {
  parameter.name = alias.name;
  if (alias.key.empty()) return set_param(params, parameter, value);
  try {
    set_param(params, parameter, Json::object({{alias.key, value}}));
  } catch (const InvalidRequest& error) {
    throw InvalidRequest(std::string(alias.name), error.problem());
  }
}

}  // namespace

void UnsupportedFields::check(std::string_view name, const Json& value) const {
  if (value.is_null()) return;
  const Json neutral = parse_json(neutral_values);
  if (std::find(neutral.begin(), neutral.end(), value) != neutral.end()) return;
  std::string text(problem);
  if (!neutral.empty()) text += " (leave it out, or send " + dump_json(neutral.front()) + ")";
  throw InvalidRequest(std::string(name), text);
}

bool Dialect::ignores(std::string_view name) const {
  return std::ranges::any_of(ignored, [&](std::string_view one) {
    return one.ends_with('*') ? name.starts_with(one.substr(0, one.size() - 1)) : name == one;
  });
}

const UnsupportedFields* Dialect::find_unsupported(std::string_view name) const {
  for (const UnsupportedFields& fields : unsupported) {
    if (std::ranges::count(fields.names, name) > 0) return &fields;
  }
  return nullptr;
}

void read_fields(const Json& object, std::string_view path, const Dialect& dialect,
                 const std::function<bool(const std::string& name, const Json& value)>& take) {
  for (const auto& [name, value] : members_of(object, path)) {
    if (std::ranges::count(dialect.own, name) > 0 || dialect.ignores(name)) continue;
    if (value.is_null() || take(name, value)) continue;
    const UnsupportedFields* unsupported = dialect.find_unsupported(name);
    if (unsupported == nullptr) refuse_field(name, dialect);
    unsupported->check(name, value);
  }
}

SamplingParams read_params(const Json& object, std::string_view path, const Dialect& dialect,
                           FieldAliases& aliases) {
  SamplingParams params;
  read_fields(object, path, dialect, [&](const std::string& name, const Json& sent) {
    const auto alias = std::ranges::find(dialect.aliases, name, &Alias::name);
    const bool is_alias = alias != dialect.aliases.end();
    const Parameter* parameter = find_parameter(is_alias ? alias->parameter : name);
    const Json* meaning = meaning_of(name, sent, dialect);
    const Json& value = meaning ? *meaning : sent;
    if (parameter == nullptr || value.is_null()) return parameter != nullptr;

    const auto earlier = parameter->is_set(params) ? std::optional(params) : std::nullopt;
    is_alias ? set_by_alias(params, *parameter, *alias, value)
             : set_param(params, *parameter, value);
    if (earlier && earlier != params) {
      throw InvalidRequest(name, "differs from another field that also sets " +
                                     std::string(parameter->name) + "; send one of them");
    }
    aliases.emplace_back(parameter->name, is_alias ? alias->name : parameter->name);
    return true;
  });
  return params;
}

void allow_keys(const Json& object, const std::string& path,
                const std::vector<std::string_view>& keys) {
  for (const auto& [key, value] : members_of(object, path)) {
    const bool says_nothing = value.is_null() || (value.is_array() && value.empty());
    if (says_nothing || std::ranges::count(keys, key) > 0) continue;
    throw InvalidRequest(path,
                         describe_json(key) + " is not a known key here" + did_you_mean(key, keys));
  }
}

}  // namespace tokendraw
