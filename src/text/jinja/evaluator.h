// Computes a template's expressions in their scopes, and remembers the line for the sake of errors.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "text/jinja/arguments.h"
#include "text/jinja/syntax.h"

namespace tokendraw::jinja {

struct Scope : std::enable_shared_from_this<Scope> {
  const Scope* outer = nullptr;
  Dict variables;
  Value captured;  // The text of a set or filter block, once it has run.
};

class Evaluator {
 public:
  explicit Evaluator(std::span<const std::string_view> unavailable) : unavailable_(unavailable) {}

  Value evaluate(const Expression& expression, const Scope& scope);

  int line = 1;
  int depth = 0;

 private:
  Value look_up(const std::string& name, const Scope& scope) const;
  Value collect(const Expression& expression, const Scope& scope);
  Value apply(const Expression& expression, const Value& first, const Scope& scope);
  Value invoke(const Expression& expression, const Value& subject, const Scope& scope);

  std::span<const std::string_view> unavailable_;
};

}  // namespace tokendraw::jinja
