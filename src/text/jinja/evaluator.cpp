#include "text/jinja/evaluator.h"

#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/error.h"
#include "text/jinja/operators.h"

namespace tokendraw::jinja {

using enum ExpressionKind;

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  line = expression.line;
  const DepthGuard level(depth, kMaxRenderDepth);
  spend(1);
  const auto& operands = expression.operands;
  switch (expression.kind) {
    case literal:
      return expression.value;
    case variable:
      return look_up(expression.name, scope);
    case captured:
      return scope.captured;
    case list:
    case tuple:
    case dict:
      return collect(expression, scope);
    case conditional:
      if (evaluate(operands[1], scope).truthy()) return evaluate(operands[0], scope);
      return operands.size() > 2 ? evaluate(operands[2], scope) : Value();
    default:
      return apply(expression, evaluate(operands[0], scope), scope);
  }
}

Value Evaluator::look_up(const std::string& name, const Scope& scope) const {
  std::size_t distance = 0;
  for (const Scope* each = &scope; each != nullptr; each = each->outer) {
    if (const Value* found = each->variables.find(name)) return *found;
    if (++distance > 4) spend(1);
  }
  if (std::ranges::count(unavailable_, name) > 0) {
    throw Error("'" + name + "' is not known for this model: pass it as a template variable");
  }
  return Value::undefined(name);
}

Value Evaluator::collect(const Expression& expression, const Scope& scope) {
  const auto items = List::make();
  for (const Expression& operand : expression.operands) items->push(evaluate(operand, scope));
  if (expression.kind != dict) {
    return Value::sequence(expression.kind == list ? Kind::list : Kind::tuple, items);
  }
  const auto entries = Dict::make();
  for (std::size_t i = 0; i < items->size(); i += 2) entries->set((*items)[i], (*items)[i + 1]);
  return Value::dict(entries);
}

// The kinds that start from their first operand's value.
Value Evaluator::apply(const Expression& expression, const Value& first, const Scope& scope) {
  const auto operand = [&](std::size_t index) {
    Value value = evaluate(expression.operands[index], scope);
    line = expression.line;
    return value;
  };
  const std::string& name = expression.name;
  line = expression.line;
  switch (expression.kind) {
    case attribute:
      return get_attribute(first, name);
    case item:
      return get_item(first, operand(1));
    case slice: {
      const Value start = operand(1);
      const Value stop = operand(2);
      return get_slice(first, start, stop, operand(3));
    }
    case spread:
      return iterate(first);
    case unary:
      if (name == "not") return Value::boolean(!first.truthy());
      return name == "-" ? negate(first) : negate(negate(first));
    case binary:
      return apply_operator(name, first, operand(1));
    case logical:
      return first.truthy() == (name == "or") ? first : operand(1);
    case comparison: {
      Value left = first;
      for (std::size_t i = 0; i < expression.labels.size(); ++i) {
        Value right = operand(i + 1);
        if (!compare(expression.labels[i], left, right)) return Value::boolean(false);
        left = std::move(right);
      }
      return Value::boolean(true);
    }
    default:
      return invoke(expression, first, scope);
  }
}

Value Evaluator::invoke(const Expression& expression, const Value& subject, const Scope& scope) {
  MemoryCharge memory;
  memory.grow(expression.operands.size() * 2 * sizeof(Value));
  Arguments arguments;
  const std::size_t first_named = expression.operands.size() - expression.labels.size();
  for (std::size_t i = 1; i < expression.operands.size(); ++i) {
    Value value = evaluate(expression.operands[i], scope);
    if (expression.operands[i].kind == spread) {
      spend(value.as_list().size());
      memory.grow(value.as_list().size() * 2 * sizeof(Value));
      for (const Value& each : value.as_list()) arguments.positional.push_back(each);
    } else if (i < first_named) {
      arguments.positional.push_back(std::move(value));
    } else {
      const std::string& label = expression.labels[i - first_named];
      spend_bytes(label.size());
      arguments.named.emplace_back(label, std::move(value));
    }
  }
  line = expression.line;
  if (expression.kind == filter) return apply_filter(expression.name, subject, arguments);
  if (expression.kind == test) {
    return Value::boolean(apply_test(expression.name, subject, arguments));
  }
  return subject.as_function()(arguments);
}

}  // namespace tokendraw::jinja
