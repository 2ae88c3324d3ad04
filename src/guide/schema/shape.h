// The normal form of a JSON Schema, which the solver makes and the grammar is written from: a union
// of shapes. Also the readers of keywords' values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "guide/grammar/languages.h"
#include "guide/schema/document.h"

namespace tokendraw::guide {

// JSON's types as bits, with numbers split so that no two overlap.
using Types = unsigned;
inline constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16,
                       kArray = 32, kObject = 64, kNumber = kInteger | kFraction, kAnyType = 127;

// A subschema that a value must satisfy, or must fail.
struct Condition {
  const Json* schema;
  bool holds = true;

  auto operator<=>(const Condition&) const = default;
};
using Conditions = std::vector<Condition>;

struct Bound {
  long double value;   // Holds every 64-bit integer.
  std::string digits;  // The magnitude, without an exponent.
  bool exclusive;

  bool operator==(const Bound&) const = default;
};

// A multipleOf: `units` / 10^`places`.
struct Step {
  std::uint32_t units;
  std::uint32_t places;

  bool operator==(const Step&) const = default;
};

struct CountRange {
  std::int64_t min = 0;
  std::int64_t max = kUnbounded;

  bool contains(std::size_t size) const {
    return min <= static_cast<std::int64_t>(size) && static_cast<std::int64_t>(size) <= max;
  }
  bool operator==(const CountRange&) const = default;
};

struct Property {
  std::string name;
  bool required = false;
  bool absent = false;
  Conditions conditions;           // Beside those that the shape's key_rules give it.
  std::int64_t rank = kUnbounded;  // Rises in the order in which `properties` listed them.

  bool operator==(const Property&) const = default;
};

// A keyword and the schema that has it, for an error to name.
struct Keyword {
  std::string name;
  const Json* schema;

  bool operator==(const Keyword&) const = default;
};

// A schema that a value must fail. It is applied last, when the rest of the shape is known.
struct Negation {
  const Json* schema;
  int depth;  // Of the schemas that led to it, so that a cycle through it is still found.

  bool operator==(const Negation& other) const { return schema == other.schema; }
};

// Values described with no choice, negation or reference at their top level. Each group of fields
// bears only on values of its type.
struct Shape {
  Types types = kAnyType;
  bool typed = false;                              // Whether a `type` keyword said so.
  Types hinted = 0;                                // The types that its other keywords apply to.
  std::optional<std::vector<const Json*>> values;  // From `enum` or `const`.
  std::vector<const Json*> excluded;               // Scalars only.

  Language text = Language::anything;
  CountRange length;

  std::optional<Bound> lower;
  std::optional<Bound> upper;
  std::optional<Step> step;

  std::vector<Conditions> first_items;
  Conditions other_items;
  CountRange items;
  bool unique = false;

  std::vector<Property> properties;    // Added only by property().
  std::vector<std::uint32_t> by_name;  // Their indices, in the order of their names.
  std::int64_t listed = 0;             // How many have a rank.
  std::vector<const Json*> key_rules;  // Schemas with `properties`, `additionalProperties` or such.
  CountRange members;

  std::vector<Negation> to_fail;
  std::vector<Keyword> suspects;  // What to blame if the shape cannot be enforced.

  const Property* find_property(std::string_view name) const;
  Property& property(const std::string& name);  // Adds it if it is new.
  void list_property(const std::string& name);  // And gives it a rank, if it has none.
  void order_properties();                      // By rank.
  Conditions& item(std::size_t index);          // Moves it into first_items.
  void raise_lower(const Bound& bound);
  void cut_upper(const Bound& bound);
  void exclude(const Json& value);

  // Drops the types and values that plainly cannot be. Returns whether anything may be left.
  bool prune();

  bool operator==(const Shape&) const = default;
};
using Shapes = std::vector<Shape>;

inline bool is_negation(std::string_view keyword) {
  return keyword == "not" || keyword == "oneOf" || keyword == "if";
}

Types type_of(const Json& value);
bool has_value(const std::vector<const Json*>& values, const Json& value);
void add_condition(Conditions& conditions, Condition condition);

// Each reads a keyword's value, and throws GuideError if it is of the wrong kind.
Types read_types(const Json& value);
std::int64_t read_count(const Json& value);
Bound read_bound(const Json& value, bool exclusive);
const Json::array_t& read_array(const Json& value);
const Json::object_t& read_object(const Json& value);
const std::string& read_string(const Json& value);

// The bound that `keyword` of `schema` sets, if it is a keyword of bounds.
struct SidedBound {
  Bound bound;
  bool is_lower;
};
std::optional<SidedBound> read_sided_bound(const Json& schema, const std::string& keyword);

// The count that `keyword` limits, if it is minLength, maxItems or the like.
struct CountKeyword {
  CountRange Shape::* count;
  Types type;
  bool is_min;
};
std::optional<CountKeyword> count_keyword(std::string_view keyword);

}  // namespace tokendraw::guide
