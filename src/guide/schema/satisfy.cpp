// Narrows shapes to the values that satisfy a schema. A keyword that is not named here is an
// annotation, as it is to a validator.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "guide/grammar/guide_error.h"
#include "guide/schema/formats.h"
#include "guide/schema/solver.h"

namespace tokendraw::guide {
namespace {

constexpr std::size_t kMaxShapes = 1024;
constexpr std::int64_t kMaxContains = 64;

bool is_applicator(std::string_view keyword) {
  return is_any_of(keyword, {"$ref", "allOf", "anyOf", "oneOf", "not", "if", "dependencies",
                             "dependentRequired", "dependentSchemas"});
}

// With nothing else to evaluate members, unevaluatedProperties is additionalProperties.
void reject_beside_applicators(const Json& schema, const Json& value) {
  for (const auto& entry : schema.items()) {
    if (value != true && is_applicator(entry.key())) {
      throw GuideError("cannot be enforced beside " + entry.key());
    }
  }
}

void append(Shapes& shapes, Shapes more) {
  std::ranges::move(more, std::back_inserter(shapes));
  if (shapes.size() > kMaxShapes) throw GuideError("it makes more than 1024 alternatives");
}

void keep_values(Shape& shape, std::vector<const Json*> values) {
  const auto is_new = [&](const Json* value) { return !has_value(*shape.values, *value); };
  if (shape.values) std::erase_if(values, is_new);
  shape.values = std::move(values);
}

// In decimal, as the standard says: 0.07 is a multiple of 0.01, though not in floating point.
void restrict_step(Shape& shape, const Json& value) {
  if (!value.is_number() || value <= 0) throw GuideError("must be a number above 0");
  const auto checked = [](std::uint64_t units) -> std::uint32_t {
    if (units > UINT32_MAX) throw GuideError("has too many digits to enforce");
    return units;
  };
  const std::string digits = read_bound(value, false).digits;
  Step step{0, static_cast<std::uint32_t>(digits.size() -
                                          std::min(digits.find('.'), digits.size() - 1) - 1)};
  for (const char digit : digits) {
    if (digit != '.') step.units = checked(step.units * 10ULL + (digit - '0'));
  }
  Step other = shape.step.value_or(step);
  if (other.places > step.places) std::swap(other, step);
  for (; other.places < step.places; ++other.places) other.units = checked(other.units * 10ULL);
  shape.step = {checked(std::lcm<std::uint64_t>(step.units, other.units)), step.places};
}

void require(Shape& shape, const Json& names) {
  for (const Json& name : read_array(names)) shape.property(read_string(name)).required = true;
}

}  // namespace

Shapes Solver::satisfy(Shapes shapes, const Json& schema) {
  const Visit visit(*this, schema, shapes.size());
  if (schema.is_boolean()) return schema == true ? shapes : Shapes{};

  // What only narrows a shape comes first, as choices multiply the work. Then come the keywords
  // that list properties, in the schema's order, which is that of the output.
  const auto stage = [](std::string_view keyword) {
    if (is_any_of(keyword, {"properties", "$ref", "allOf", "anyOf", "oneOf"})) return 1;
    return is_applicator(keyword) ? 2 : 0;
  };
  for (int now = 0; now <= 2; ++now) {
    for (const auto& entry : schema.items()) {
      const std::string& keyword = entry.key();
      if (shapes.empty() || stage(keyword) != now || !applies(schema, keyword)) continue;
      document_.blaming(keyword, schema, [&] {
        if (is_applicator(keyword)) {
          shapes = branch(std::move(shapes), schema, keyword);
          return;
        }
        for (Shape& shape : shapes) {
          restrict_value(shape, schema, keyword);
          restrict_array(shape, schema, keyword);
          restrict_object(shape, schema, keyword);
        }
      });
      std::erase_if(shapes, [](Shape& shape) { return !shape.prune(); });
      if (shapes.empty()) last_dead_end_ = {keyword, &schema};
    }
  }
  return shapes;
}

Shapes Solver::branch(Shapes shapes, const Json& schema, const std::string& keyword) {
  const Json& value = schema[keyword];
  if (keyword == "$ref") return satisfy(std::move(shapes), document_.resolve(schema));
  if (keyword == "allOf") {
    for (const Json& part : read_array(value)) shapes = satisfy(std::move(shapes), part);
    return shapes;
  }
  if (keyword.starts_with("depend")) return depend(std::move(shapes), read_object(value));
  if (is_negation(keyword)) {
    for (Shape& shape : shapes) shape.suspects.emplace_back(keyword, &schema);
  }
  if (keyword == "not") return failing(std::move(shapes), value);

  Shapes result;
  if (keyword == "if") {
    const auto then = [&](Shapes taken, const char* name) {
      const Json* next = member(schema, name);
      append(result, next ? satisfy(std::move(taken), *next) : std::move(taken));
    };
    then(satisfy(shapes, value), "then");
    then(failing(std::move(shapes), value), "else");
    return result;
  }
  for (const Json& option : read_array(value)) {
    Shapes taken = satisfy(shapes, option);
    for (const Json& other : value) {
      if (keyword == "oneOf" && &other != &option) taken = failing(std::move(taken), other);
    }
    append(result, std::move(taken));
  }
  return result;
}

Shapes Solver::failing(Shapes shapes, const Json& schema) const {
  for (Shape& shape : shapes) shape.to_fail.push_back({&schema, depth_});
  return shapes;
}

// Each name is absent, or is there with what depends on it.
Shapes Solver::depend(Shapes shapes, const Json::object_t& dependencies) {
  for (const auto& [name, dependency] : dependencies) {
    Shapes present = shapes;
    for (Shape& shape : shapes) shape.property(name).absent = true;
    for (Shape& shape : present) {
      shape.types &= kObject;
      shape.property(name).required = true;
      if (dependency.is_array()) require(shape, dependency);
    }
    append(shapes, dependency.is_array() ? present : satisfy(present, dependency));
    std::erase_if(shapes, [](Shape& shape) { return !shape.prune(); });
  }
  return shapes;
}

void Solver::restrict_value(Shape& shape, const Json& schema, const std::string& keyword) {
  const Json& value = schema[keyword];
  if (keyword == "type") {
    shape.types &= read_types(value);
    shape.typed = true;
  } else if (keyword == "const") {
    keep_values(shape, {&value});
  } else if (keyword == "enum") {
    std::vector<const Json*> values;
    for (const Json& option : read_array(value)) values.push_back(&option);
    keep_values(shape, std::move(values));
  } else if (const auto counted = count_keyword(keyword)) {
    CountRange& count = shape.*counted->count;
    if (counted->is_min) count.min = std::max(count.min, read_count(value));
    if (!counted->is_min) count.max = std::min(count.max, read_count(value));
    shape.hinted |= counted->type;
    shape.suspects.emplace_back(keyword, &schema);
  } else if (const auto sided = read_sided_bound(schema, keyword)) {
    sided->is_lower ? shape.raise_lower(sided->bound) : shape.cut_upper(sided->bound);
    shape.hinted |= kNumber;
  } else if (keyword == "multipleOf") {
    restrict_step(shape, value);
    shape.hinted |= kNumber;
    shape.suspects.emplace_back(keyword, &schema);
  } else if ((keyword == "pattern" || keyword == "format") && (shape.types & kString) != 0) {
    const std::optional text =
        keyword == "pattern" ? read_string(value) : format_pattern(read_string(value));
    if (!text) return;
    const Language language =
        pattern(keyword == "pattern" ? *text : "^(" + *text + ")$", Interpretation::narrow);
    shape.text = languages_.intersect({shape.text, language});
    shape.hinted |= kString;
    shape.suspects.emplace_back(keyword, &schema);
  } else if (is_any_of(keyword, {"$dynamicRef", "$recursiveRef", "maxContains"})) {
    throw GuideError("cannot be enforced");
  }
}

void Solver::restrict_array(Shape& shape, const Json& schema, const std::string& keyword) const {
  const Json& value = schema[keyword];
  const auto restrict_from = [&](std::size_t start) {
    if (start > 0) shape.item(start - 1);
    for (std::size_t i = start; i < shape.first_items.size(); ++i) {
      add_condition(shape.first_items[i], {&value});
    }
    add_condition(shape.other_items, {&value});
  };
  const Json* items = member(schema, "items");
  const Json* tuple = items && items->is_array() ? items : nullptr;
  const Json* prefix = document_.draft() == 2020 ? member(schema, "prefixItems") : nullptr;

  if (keyword == "prefixItems" || &value == tuple) {
    for (std::size_t i = 0; i < read_array(value).size(); ++i)
      add_condition(shape.item(i), {&value[i]});
  } else if (keyword == "items") {
    restrict_from(prefix ? prefix->size() : 0);
  } else if (keyword == "additionalItems" && tuple) {
    restrict_from(tuple->size());
  } else if (keyword == "unevaluatedItems" && items == tuple) {
    reject_beside_applicators(schema, value);
    restrict_from(tuple ? tuple->size() : prefix ? prefix->size() : 0);
  } else if (keyword == "contains") {  // The matching items come first.
    const Json* least = member(schema, "minContains");
    const std::int64_t count =
        std::max<std::int64_t>(least ? read_count(*least) : 1, document_.draft() > 7 ? 0 : 1);
    if (count > kMaxContains) throw GuideError("a minContains above 64 cannot be enforced");
    for (std::int64_t i = 0; i < count; ++i) add_condition(shape.item(i), {&value});
    shape.items.min = std::max(shape.items.min, count);
  } else if (keyword == "uniqueItems" && value != false) {
    shape.unique = true;
    shape.suspects.emplace_back(keyword, &schema);
  } else {
    return;
  }
  shape.hinted |= kArray;
}

void Solver::restrict_object(Shape& shape, const Json& schema, const std::string& keyword) {
  const Json& value = schema[keyword];
  if (keyword == "required") {
    require(shape, value);
    shape.hinted |= kObject;
    return;
  }
  if (keyword == "properties") {
    for (const auto& entry : read_object(value)) shape.list_property(entry.first);
  } else if (keyword == "patternProperties") {
    for (const auto& entry : read_object(value)) pattern(entry.first, Interpretation::wide);
    shape.suspects.emplace_back(keyword, &schema);
  } else if (keyword == "unevaluatedProperties") {
    reject_beside_applicators(schema, value);
  } else if (keyword == "propertyNames") {
    shape.suspects.emplace_back(keyword, &schema);
  } else if (keyword != "additionalProperties") {
    return;
  }
  if (std::ranges::count(shape.key_rules, &schema) == 0) shape.key_rules.push_back(&schema);
  shape.hinted |= kObject;
}

}  // namespace tokendraw::guide
