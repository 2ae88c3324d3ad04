// Narrows a shape to values that fail a schema, for `not`, `oneOf` and `if`. Failing one keyword is
// enough, so a keyword that is not handled here only gives fewer ways, never a wrong one.
#include <algorithm>
#include <span>

#include "guide/grammar/guide_error.h"
#include "guide/schema/solver.h"

namespace tokendraw::guide {
namespace {

Shape only(Shape shape, Types types) {
  shape.types &= types;
  return shape;
}

// What must hold wherever `schema` does, with no `$ref` that could void the keywords beside it.
const Json& without_reference(const Document& document, const Json& schema) {
  static const Json any = true;
  const Json& target = member(schema, "$ref") ? document.resolve(schema) : schema;
  return member(target, "$ref") ? any : target;
}

// The values of its `const` or `enum`.
std::optional<std::span<const Json>> constants(const Document& document, const Json& schema) {
  const Json& own = without_reference(document, schema);
  if (const Json* value = member(own, "const"); value && document.draft() > 4) {
    return std::span(value, 1);
  }
  const Json* values = member(own, "enum");
  return values && values->is_array() ? std::optional(std::span(read_array(*values)))
                                      : std::nullopt;
}

}  // namespace

// Whether each value of the shape differs from `schema` in type, as a constant, or in its tag. Each
// branch of a oneOf must fail all the others, and this settles the usual ones without copying
// shapes.
bool Solver::plainly_fails(const Shape& shape, const Json& schema) {
  const Json& own = without_reference(document_, schema);
  const Json* type = member(own, "type");
  if (type && (read_types(*type) & shape.types) == 0) return true;
  const auto has_none_of = [&](const Json& rule, auto is_taken) {
    const std::optional values = constants(document_, rule);
    return values && std::ranges::none_of(*values, is_taken);
  };
  if (shape.values) {
    return has_none_of(own, [&](const Json& value) { return has_value(*shape.values, value); });
  }
  const Json* listed = member(own, "properties");
  if (!listed || shape.types != kObject) return false;
  for (const Property& property : shape.properties) {
    const Json* rule = property.required ? document_.find(*listed, property.name) : nullptr;
    if (!rule || !constants(document_, *rule)) continue;
    for (const auto& [condition, holds] : member_conditions(shape, property.name)) {
      const std::optional tags = holds ? constants(document_, *condition) : std::nullopt;
      const auto is_tag = [&](const Json& value) {
        return std::ranges::any_of(*tags, [&](const Json& tag) { return same_value(tag, value); });
      };
      if (tags && has_none_of(*rule, is_tag)) return true;
    }
  }
  return false;
}

Shapes Solver::violate(const Shape& shape, const Json& schema) {
  const Visit visit(*this, schema, 1);
  if (schema.is_boolean()) return schema == true ? Shapes{} : Shapes{shape};
  Shapes ways;
  for (const auto& entry : schema.items()) {
    if (!applies(schema, entry.key())) continue;
    Shapes found = document_.blaming(entry.key(), schema,
                                     [&] { return violate_keyword(shape, schema, entry.key()); });
    for (Shape& way : found) {
      if (!way.prune()) continue;
      if (way == shape) return {shape};
      ways.push_back(std::move(way));
    }
  }
  if (applies(schema, "properties") && violate_members(shape, schema, ways)) return {ways.back()};
  return ways;
}

Shapes Solver::violate_keyword(const Shape& shape, const Json& schema, const std::string& keyword) {
  const Json& value = schema[keyword];
  if (keyword == "$ref") return violate(shape, document_.resolve(schema));
  if (keyword == "not") return satisfy({shape}, value);
  if (keyword == "type") return {only(shape, ~read_types(value))};

  Shapes ways;
  if (keyword == "allOf") {
    for (const Json& part : read_array(value)) {
      std::ranges::move(violate(shape, part), std::back_inserter(ways));
    }
  } else if (keyword == "anyOf" || keyword == "oneOf") {
    ways = {shape};
    for (const Json& part : read_array(value)) {
      Shapes next;
      for (const Shape& way : ways) std::ranges::move(violate(way, part), std::back_inserter(next));
      ways = std::move(next);
    }
  } else if (keyword == "enum") {
    ways = {shape};
    for (const Json& option : read_array(value)) ways[0].exclude(option);
  } else if (keyword == "const" && document_.draft() > 4) {
    ways.emplace_back(shape).exclude(value);
  } else if (keyword == "pattern" && (shape.types & kString) != 0) {
    const Language unmatched =
        languages_.complement(pattern(read_string(value), Interpretation::wide));
    ways.emplace_back(only(shape, kString)).text = languages_.intersect({shape.text, unmatched});
  } else if (const auto counted = count_keyword(keyword)) {
    // Keys without names cannot be told apart, so they cannot be counted either.
    if (keyword == "maxProperties" && read_count(value) > std::ssize(shape.properties)) return {};
    CountRange& count = ways.emplace_back(only(shape, counted->type)).*counted->count;
    if (counted->is_min) count.max = std::min(count.max, read_count(value) - 1);
    if (!counted->is_min) count.min = std::max(count.min, read_count(value) + 1);
  } else if (auto sided = read_sided_bound(schema, keyword)) {
    // Whether a bound of draft 4 is exclusive, in a schema of a later draft, is in doubt.
    const bool flagged = sided->bound.exclusive && !keyword.starts_with("exclusive");
    sided->bound.exclusive = !sided->bound.exclusive || (flagged && document_.draft() > 4);
    if (keyword.starts_with("exclusive") && document_.draft() == 4) return {};
    Shape& way = ways.emplace_back(only(shape, kNumber));
    sided->is_lower ? way.cut_upper(sided->bound) : way.raise_lower(sided->bound);
  } else if (keyword == "items" && !value.is_array() && !member(schema, "prefixItems")) {
    Shape& way = ways.emplace_back(only(shape, kArray));
    add_condition(way.item(0), {&value, false});
    way.items.min = std::max<std::int64_t>(way.items.min, 1);
  }
  return ways;
}

// Adds the ways in which an object's members can fail `schema`. Returns true if the last of them
// gives up nothing that the shape would have generated, as with the tag of a tagged union.
bool Solver::violate_members(const Shape& shape, const Json& schema, Shapes& ways) {
  if ((shape.types & kObject) == 0) return false;
  const bool only_objects = shape.types == kObject;
  const Shape object = only(shape, kObject);
  const Json* listed = member(schema, "properties");
  const Json* others =
      member(schema, "patternProperties") ? nullptr : member(schema, "additionalProperties");

  // Returns whether the member was bound to be there and to fail.
  const auto fail_member = [&](const std::string& name, const Json& rule) {
    const Conditions before = member_conditions(shape, name);
    Conditions after = before;
    add_condition(after, {&rule, false});
    const Shapes* left = try_solve(after);
    if (left && left->empty()) return false;
    Property& property = ways.emplace_back(object).property(name);
    const bool was_required = std::exchange(property.required, true);
    add_condition(property.conditions, {&rule, false});
    const Shapes* all = was_required && left ? try_solve(before) : nullptr;
    return all && *all == *left;
  };
  for (const Property& property : shape.properties) {
    const Json* own = listed ? document_.find(*listed, property.name) : nullptr;
    const Json* rule = own ? own : others;
    if (rule && fail_member(property.name, *rule) && only_objects) return true;
  }

  if (const Json* required = member(schema, "required")) {
    for (const Json& entry : read_array(*required)) {
      const Property* property = shape.find_property(read_string(entry));
      if (property && property->required) continue;
      ways.emplace_back(object).property(read_string(entry)).absent = true;
      if ((!property || property->absent) && only_objects) return true;
    }
  }
  // As a last resort, a member that only the other schema names.
  if (ways.empty() && listed) {
    for (const auto& [name, rule] : read_object(*listed)) {
      if (!shape.find_property(name)) fail_member(name, rule);
    }
  }
  return false;
}

}  // namespace tokendraw::guide
