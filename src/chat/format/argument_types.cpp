#include "chat/format/argument_types.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "json/values.h"

namespace tokendraw::chat {
namespace {

// By bit.
constexpr std::array<std::string_view, 7> kTypeNames{"null",   "boolean", "integer", "number",
                                                     "string", "array",   "object"};

ValueTypes named_types(const Json& name) {
  const auto* text = name.get_ptr<const std::string*>();
  if (text == nullptr) return kAnyValue;
  if (*text == "number") return kIntegerValue | kNumberValue;
  const auto* found = std::ranges::find(kTypeNames, *text);
  return found == kTypeNames.end() ? kAnyValue : 1U << (found - kTypeNames.begin());
}

ValueTypes types_of_value(const Json& value) {
  const bool is_whole = value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
  return is_whole ? kIntegerValue : named_types(value.type_name());
}

// Of each item if it is a list.
ValueTypes any_of_types(const Json& list, const auto& types_of_item) {
  if (!list.is_array()) return types_of_item(list);
  ValueTypes types = 0;
  for (const Json& item : list) types |= types_of_item(item);
  return types;
}

class TypeFinder {
 public:
  explicit TypeFinder(const Json& root) : root_(root) {}

  ArgumentTypes find() {
    collect(root_, 0);
    if (const Json& others = member(root_, "additionalProperties");
        others.is_object() && member(root_, "patternProperties").is_null()) {
      found_.others = types(others, 0);
    }
    return std::move(found_);
  }

 private:
  static constexpr int kMaxDepth = 16;

  // Each target is looked up, and judged, once.
  struct Target {
    const Json* schema = nullptr;
    std::optional<ValueTypes> types;
    bool is_collected = false;
  };

  Target* target_of(const Json& schema) {
    const auto* reference = member(schema, "$ref").get_ptr<const std::string*>();
    if (reference == nullptr || !reference->starts_with('#')) return nullptr;
    const auto [entry, is_new] = targets_.try_emplace(*reference);
    if (is_new) entry->second.schema = pointed_at(std::string_view(*reference).substr(1));
    return entry->second.schema != nullptr ? &entry->second : nullptr;
  }

  // Null for an anchor, or a fault.
  const Json* pointed_at(std::string_view pointer) try {
    const Json* node = &root_;
    while (node != nullptr && !pointer.empty()) {
      const std::string text(pointer.substr(0, pointer.find('/', 1)));
      pointer.remove_prefix(text.size());
      const Json::json_pointer step(text);
      node = node->is_object() ? indexed_member(*node, step.back()) : &node->at(step);
    }
    return node;
  } catch (const Json::exception&) {
    return nullptr;
  }

  // member() would pass over all of `$defs` for each reference.
  const Json* indexed_member(const Json& object, std::string_view key) {
    const auto [index, is_new] = indexes_.try_emplace(&object);
    if (is_new) {
      for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
        index->second.emplace(name, &value);
      }
    }
    const auto found = index->second.find(key);
    return found == index->second.end() ? nullptr : found->second;
  }

  // The properties of every schema that may apply to the arguments as a whole.
  void collect(const Json& schema, int depth) {
    if (!schema.is_object() || depth > kMaxDepth) return;
    if (const Json& properties = member(schema, "properties"); properties.is_object()) {
      for (const auto& [key, value] : properties.items()) found_.named[key] |= types(value, 0);
    }
    if (Target* target = target_of(schema); target && !std::exchange(target->is_collected, true)) {
      collect(*target->schema, depth + 1);
    }
    for (const char* keyword : {"allOf", "anyOf", "oneOf"}) {
      for (const Json& part : member(schema, keyword)) collect(part, depth + 1);
    }
  }

  ValueTypes types(const Json& schema, int depth) {
    if (!schema.is_object() || depth > kMaxDepth) return kAnyValue;
    const auto of_part = [&](const Json& part) { return types(part, depth + 1); };
    ValueTypes result = kAnyValue;
    for (const auto& [keyword, value] : schema.items()) {
      if (keyword == "type") result &= any_of_types(value, named_types);
      if (keyword == "const") result &= types_of_value(value);
      if (keyword == "enum") result &= any_of_types(value, types_of_value);
      if (keyword == "anyOf" || keyword == "oneOf") result &= any_of_types(value, of_part);
      if (keyword != "allOf") continue;
      for (const Json& part : value) result &= of_part(part);
    }
    if (Target* target = target_of(schema)) {
      if (!target->types) {
        target->types = kAnyValue;  // For a cycle.
        target->types = of_part(*target->schema);
      }
      result &= *target->types;
    }
    return result == 0 ? kAnyValue : result;
  }

  const Json& root_;
  std::map<std::string, Target> targets_;
  std::map<const Json*, std::map<std::string_view, const Json*>> indexes_;
  ArgumentTypes found_;
};

}  // namespace

ArgumentTypes argument_types(const Json& schema) { return TypeFinder(schema).find(); }

Json type_names(ValueTypes types) {
  Json names = Json::array();
  for (std::size_t bit = 0; bit < kTypeNames.size(); ++bit) {
    if ((types >> bit & 1) != 0) names.push_back(kTypeNames[bit]);
  }
  return names;
}

}  // namespace tokendraw::chat
