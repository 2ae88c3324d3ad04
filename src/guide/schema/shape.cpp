#include "guide/schema/shape.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "guide/grammar/guide_error.h"

namespace tokendraw::guide {
namespace {

// An integer beyond 64 bits was rounded when it was read, so such a bound moves one ulp inwards.
Bound cautious(const Bound& bound, double inwards) {
  if (-0x1p63L < bound.value && bound.value < 0x1p64L) return bound;
  if (bound.value == -0x1p63L && inwards > 0) return bound;
  return read_bound(std::nextafter(static_cast<double>(bound.value), inwards), bound.exclusive);
}

auto name_in(const std::vector<Property>& properties) {
  return [&properties](std::uint32_t index) { return std::string_view(properties[index].name); };
}

}  // namespace

const Property* Shape::find_property(std::string_view name) const {
  const auto found = std::ranges::lower_bound(by_name, name, {}, name_in(properties));
  return found == by_name.end() || properties[*found].name != name ? nullptr : &properties[*found];
}

Property& Shape::property(const std::string& name) {
  const auto found = std::ranges::lower_bound(by_name, name, {}, name_in(properties));
  if (found != by_name.end() && properties[*found].name == name) return properties[*found];
  by_name.insert(found, properties.size());
  return properties.emplace_back(name);
}

void Shape::list_property(const std::string& name) {
  Property& found = property(name);
  if (found.rank == kUnbounded) found.rank = listed++;
}

void Shape::order_properties() {
  if (std::ranges::is_sorted(properties, {}, &Property::rank)) return;
  std::ranges::stable_sort(properties, {}, &Property::rank);
  std::ranges::sort(by_name, {}, name_in(properties));
}

Conditions& Shape::item(std::size_t index) {
  if (index >= first_items.size()) first_items.resize(index + 1, other_items);
  return first_items[index];
}

void Shape::raise_lower(const Bound& bound) {
  if (!lower || bound.value > lower->value || (bound.value == lower->value && bound.exclusive)) {
    lower = cautious(bound, std::numeric_limits<double>::max());
  }
}

void Shape::cut_upper(const Bound& bound) {
  if (!upper || bound.value < upper->value || (bound.value == upper->value && bound.exclusive)) {
    upper = cautious(bound, std::numeric_limits<double>::lowest());
  }
}

void Shape::exclude(const Json& value) {
  if (values) {
    std::erase_if(*values, [&](const Json* other) { return same_value(value, *other); });
  } else if (value.is_structured()) {
    types &= ~type_of(value);
  } else if ((types & type_of(value)) != 0) {
    excluded.push_back(&value);
  }
}

bool Shape::prune() {
  if (length.min > length.max) types &= ~kString;
  if (items.min > items.max) types &= ~kArray;
  if (lower && upper && lower->value > upper->value) types &= ~kNumber;
  if (members.min > members.max ||
      std::ranges::any_of(properties, [](const Property& p) { return p.required && p.absent; })) {
    types &= ~kObject;
  }
  if (values) {
    std::erase_if(*values, [&](const Json* value) { return (type_of(*value) & types) == 0; });
    types = 0;
    for (const Json* value : *values) types |= type_of(*value);
  }
  return types != 0;
}

Types type_of(const Json& value) {
  if (value.is_number_float()) {
    const double number = value;
    return number == std::trunc(number) ? kInteger : kFraction;
  }
  if (value.is_number()) return kInteger;
  if (value.is_string()) return kString;
  if (value.is_boolean()) return kBoolean;
  if (value.is_array()) return kArray;
  return value.is_object() ? kObject : kNull;
}

bool has_value(const std::vector<const Json*>& values, const Json& value) {
  return std::ranges::any_of(values, [&](const Json* other) { return same_value(value, *other); });
}

void add_condition(Conditions& conditions, Condition condition) {
  const bool is_trivial = *condition.schema == condition.holds;
  if (!is_trivial && std::ranges::count(conditions, condition) == 0)
    conditions.push_back(condition);
}

Types read_types(const Json& value) {
  static const std::map<std::string, Types> names{
      {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
      {"string", kString}, {"array", kArray},     {"object", kObject}};
  if (value.is_array()) {
    Types types = 0;
    for (const Json& name : value) types |= read_types(name);
    return types;
  }
  const auto found = names.find(read_string(value));
  if (found == names.end()) throw GuideError(value.dump() + " is not a type of JSON Schema");
  return found->second;
}

std::int64_t read_count(const Json& value) {
  if (type_of(value) != kInteger || value.get<double>() < 0) {
    throw GuideError("must be a whole number, 0 or more");
  }
  return static_cast<std::int64_t>(std::min(value.get<double>(), 0x1p53));
}

Bound read_bound(const Json& value, bool exclusive) {
  if (!value.is_number()) throw GuideError("must be a number");
  std::string digits = value.dump();
  if (value.is_number_float()) {
    std::array<char, 400> text{};
    std::to_chars(text.begin(), text.end(), value.get<double>(), std::chars_format::fixed);
    digits = text.data();
  }
  return {value.get<long double>(), digits.substr(digits.starts_with('-') ? 1 : 0), exclusive};
}

const Json::array_t& read_array(const Json& value) {
  if (!value.is_array()) throw GuideError("must be an array");
  return value.get_ref<const Json::array_t&>();
}

const Json::object_t& read_object(const Json& value) {
  if (!value.is_object()) throw GuideError("must be an object");
  return value.get_ref<const Json::object_t&>();
}

const std::string& read_string(const Json& value) {
  if (!value.is_string())
    throw GuideError("expected a string, not " + std::string(value.type_name()));
  return value.get_ref<const std::string&>();
}

std::optional<SidedBound> read_sided_bound(const Json& schema, const std::string& keyword) {
  const bool is_lower = keyword == "minimum" || keyword == "exclusiveMinimum";
  if (!is_lower && keyword != "maximum" && keyword != "exclusiveMaximum") return std::nullopt;
  // In draft 4 the exclusive keywords are flags on the other two.
  const Json* flag = member(schema, is_lower ? "exclusiveMinimum" : "exclusiveMaximum");
  const Json& value = schema[keyword];
  if (&value == flag && value.is_boolean()) return std::nullopt;
  return SidedBound{read_bound(value, &value == flag || (flag && *flag == true)), is_lower};
}

std::optional<CountKeyword> count_keyword(std::string_view keyword) {
  const bool is_min = keyword.starts_with("min");
  if (!is_min && !keyword.starts_with("max")) return std::nullopt;
  keyword.remove_prefix(3);
  if (keyword == "Length") return CountKeyword{&Shape::length, kString, is_min};
  if (keyword == "Items") return CountKeyword{&Shape::items, kArray, is_min};
  if (keyword == "Properties") return CountKeyword{&Shape::members, kObject, is_min};
  return std::nullopt;
}

}  // namespace tokendraw::guide
