// Turns conditions on a value (subschemas that it must satisfy or fail) into shapes. Every value of
// the shapes meets the conditions; where the exact set is out of reach, they hold fewer.
#pragma once

#include <map>
#include <optional>

#include "guide/grammar/regex.h"
#include "guide/schema/shape.h"

namespace tokendraw::guide {

// Methods throw GuideError for what they cannot enforce.
class Solver {
 public:
  Solver(const Document& document, Languages& languages)
      : document_(document), languages_(languages) {}

  const Shapes& solve(const Conditions& conditions);

  // The keyword at which `conditions` were left with no shape, if they were.
  std::optional<Keyword> dead_end(const Conditions& conditions) const;

  // Whether the value is one of those allowed.
  bool admits(const Shape& shape, const Json& value);
  bool admits(const Conditions& conditions, const Json& value);

  // What the value under this key must meet.
  Conditions member_conditions(const Shape& shape, const std::string& name);

  // The subschema for the keys that `schema` does not name, if it has one.
  static const Json* other_members(const Json& schema);

  Language pattern(const std::string& text, Interpretation interpretation);

 private:
  struct Solution {
    std::optional<Shapes> shapes;  // Nothing while it is being solved.
    std::optional<Keyword> dead_end;
  };
  class Visit;

  // solver.cpp
  const Shapes* try_solve(const Conditions& conditions);
  void apply_negations(Shape shape, std::size_t limit, Shapes& settled);
  bool applies(const Json& schema, const std::string& keyword) const;

  // satisfy.cpp
  Shapes satisfy(Shapes shapes, const Json& schema);
  Shapes branch(Shapes shapes, const Json& schema, const std::string& keyword);
  Shapes failing(Shapes shapes, const Json& schema) const;
  Shapes depend(Shapes shapes, const Json::object_t& dependencies);
  void restrict_value(Shape& shape, const Json& schema, const std::string& keyword);
  void restrict_array(Shape& shape, const Json& schema, const std::string& keyword) const;
  void restrict_object(Shape& shape, const Json& schema, const std::string& keyword);

  // violate.cpp
  bool plainly_fails(const Shape& shape, const Json& schema);
  Shapes violate(const Shape& shape, const Json& schema);
  Shapes violate_keyword(const Shape& shape, const Json& schema, const std::string& keyword);
  bool violate_members(const Shape& shape, const Json& schema, Shapes& ways);

  const Document& document_;
  Languages& languages_;
  std::map<Conditions, Solution> solutions_;
  std::map<std::pair<std::string, Interpretation>, Language> patterns_;
  std::optional<Keyword> last_dead_end_;
  int depth_ = 0;
  std::size_t work_ = 0;
};

// Checks that `schema` is one, and bounds the depth and the total of the work on it.
class Solver::Visit {
 public:
  Visit(Solver& solver, const Json& schema, std::size_t shapes);
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() { --solver_.depth_; }

 private:
  Solver& solver_;
};

}  // namespace tokendraw::guide
