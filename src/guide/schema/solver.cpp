#include "guide/schema/solver.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "guide/grammar/guide_error.h"
#include "text/utf8.h"

namespace tokendraw::guide {
namespace {

constexpr int kMaxSchemaDepth = 200;
constexpr std::size_t kMaxWork = 300'000;
// The ways to fail other branches multiply. Each is sound alone, so the first few will do.
constexpr std::size_t kMaxWaysToFail = 16;

bool admits_number(Languages& languages, const Shape& shape, const Json& value) {
  const auto number = value.get<long double>();
  const auto beyond = [&](const std::optional<Bound>& bound, int side) {
    return bound && (bound->exclusive ? side * number >= side * bound->value
                                      : side * number > side * bound->value);
  };
  return !beyond(shape.lower, -1) && !beyond(shape.upper, 1) &&
         (!shape.step ||
          languages.matches(languages.multiples_of(shape.step->units, shape.step->places),
                            read_bound(value, false).digits));
}

}  // namespace

Solver::Visit::Visit(Solver& solver, const Json& schema, std::size_t shapes) : solver_(solver) {
  if (!schema.is_object() && !schema.is_boolean()) {
    throw GuideError("the schema at " + solver.document_.path(schema) +
                     " must be an object or a boolean");
  }
  if (solver.depth_ == kMaxSchemaDepth) {
    throw GuideError("leads back to itself, or through more than 200 other schemas");
  }
  solver.work_ += shapes;
  solver.languages_.spend(shapes);
  if (solver.work_ > kMaxWork) throw GuideError("the schema has too many combinations");
  ++solver.depth_;
}

// Up to draft 7, the keywords beside a $ref are ignored.
bool Solver::applies(const Json& schema, const std::string& keyword) const {
  return document_.draft() > 7 || keyword == "$ref" || !member(schema, "$ref");
}

const Shapes& Solver::solve(const Conditions& conditions) {
  static const Shapes none;
  const Shapes* shapes = try_solve(conditions);
  return shapes ? *shapes : none;
}

// Null if these conditions are already being solved, further up the stack.
const Shapes* Solver::try_solve(const Conditions& conditions) {
  const auto [entry, is_new] = solutions_.try_emplace(conditions);
  Solution& solution = entry->second;
  if (!is_new) return solution.shapes ? &*solution.shapes : nullptr;

  last_dead_end_.reset();
  Shapes shapes(1);
  for (const auto& [schema, holds] : conditions) {
    shapes = holds ? satisfy(std::move(shapes), *schema) : failing(std::move(shapes), *schema);
  }
  Shapes settled;
  for (Shape& shape : shapes) {
    // {"properties": ...} allows any string too, but nobody means that.
    if (!shape.typed && !shape.values && (shape.types & shape.hinted) != 0)
      shape.types &= shape.hinted;
    shape.order_properties();
    apply_negations(std::move(shape), settled.size() + kMaxWaysToFail, settled);
  }
  if (settled.empty()) solution.dead_end = last_dead_end_;
  return &solution.shapes.emplace(std::move(settled));
}

// Negations come last, when it is known which properties the value may have.
void Solver::apply_negations(Shape shape, std::size_t limit, Shapes& settled) {
  const auto negation = std::ranges::find_if(
      shape.suspects, [](const auto& entry) { return is_negation(entry.name); });
  const auto blame = negation == shape.suspects.end() ? std::nullopt : std::optional(*negation);
  const auto blaming_negation = [&](const Json& schema, auto work) {
    return document_.blaming(blame ? blame->name : "not", blame ? *blame->schema : schema, work);
  };
  std::erase_if(shape.to_fail, [&](const Negation& other) {
    return blaming_negation(*other.schema, [&] { return plainly_fails(shape, *other.schema); });
  });
  Shapes pending;
  pending.push_back(std::move(shape));
  while (!pending.empty() && settled.size() < limit) {
    Shape next = std::move(pending.back());
    pending.pop_back();
    if (next.to_fail.empty()) {
      if (std::ranges::count(settled, next) == 0) settled.push_back(std::move(next));
      continue;
    }
    const Json& schema = *next.to_fail.front().schema;
    const int outer_depth = std::exchange(depth_, next.to_fail.front().depth);
    next.to_fail.erase(next.to_fail.begin());
    Shapes ways = blaming_negation(schema, [&] { return violate(next, schema); });
    depth_ = outer_depth;
    if (ways.empty() && blame) last_dead_end_ = blame;
    std::move(ways.rbegin(), ways.rend(), std::back_inserter(pending));
  }
}

std::optional<Keyword> Solver::dead_end(const Conditions& conditions) const {
  const auto found = solutions_.find(conditions);
  return found == solutions_.end() ? std::nullopt : found->second.dead_end;
}

Language Solver::pattern(const std::string& text, Interpretation interpretation) {
  if (const auto known = patterns_.find({text, interpretation}); known != patterns_.end()) {
    return known->second;
  }
  return patterns_[{text, interpretation}] =
             compile_regex(languages_, text, Extent::anywhere, interpretation);
}

const Json* Solver::other_members(const Json& schema) {
  const Json* additional = member(schema, "additionalProperties");
  return additional ? additional : member(schema, "unevaluatedProperties");
}

Conditions Solver::member_conditions(const Shape& shape, const std::string& name) {
  static const Json impossible = false;
  const Property* property = shape.find_property(name);
  if (property && property->absent) return {{&impossible}};
  Conditions conditions;
  for (const Json* rule : shape.key_rules) {
    if (const Json* names = member(*rule, "propertyNames"); names && !admits({{names}}, name)) {
      return {{&impossible}};
    }
    const Json* listed = member(*rule, "properties");
    const Json* own = listed ? document_.find(*listed, name) : nullptr;
    if (own) add_condition(conditions, {own});
    bool covered = own != nullptr;
    if (const Json* patterns = member(*rule, "patternProperties")) {
      for (const auto& [text, schema] : patterns->items()) {
        if (languages_.matches(pattern(text, Interpretation::wide), name))
          add_condition(conditions, {&schema});
        covered = covered || languages_.matches(pattern(text, Interpretation::narrow), name);
      }
    }
    if (const Json* others = other_members(*rule); others && !covered) {
      add_condition(conditions, {others});
    }
  }
  if (property) {
    for (const Condition& condition : property->conditions) add_condition(conditions, condition);
  }
  return conditions;
}

bool Solver::admits(const Conditions& conditions, const Json& value) {
  return std::ranges::any_of(solve(conditions), [&](const Shape& shape) {
    return (!shape.values || has_value(*shape.values, value)) && admits(shape, value);
  });
}

// Checks everything but `shape.values`.
bool Solver::admits(const Shape& shape, const Json& value) {
  if ((shape.types & type_of(value)) == 0 || has_value(shape.excluded, value)) return false;
  if (value.is_number()) return admits_number(languages_, shape, value);
  if (value.is_string()) {
    const std::string& text = read_string(value);
    return shape.length.contains(count_characters(text)) && languages_.matches(shape.text, text);
  }
  if (value.is_array()) {
    for (std::size_t i = 0; i < value.size(); ++i) {
      if (!admits(i < shape.first_items.size() ? shape.first_items[i] : shape.other_items,
                  value[i])) {
        return false;
      }
      for (std::size_t j = 0; shape.unique && j < i; ++j) {
        if (same_value(value[i], value[j])) return false;
      }
    }
    return shape.items.contains(value.size());
  }
  if (value.is_object()) {
    for (const auto& [name, part] : value.items()) {
      if (!admits(member_conditions(shape, name), part)) return false;
    }
    const auto is_missing = [&](const Property& p) { return p.required && !member(value, p.name); };
    return shape.members.contains(value.size()) &&
           std::ranges::none_of(shape.properties, is_missing);
  }
  return true;
}

}  // namespace tokendraw::guide
