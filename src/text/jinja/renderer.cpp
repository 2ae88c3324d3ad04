// Runs statements.
#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/loop_state.h"
#include "text/jinja/printing.h"
#include "text/jinja/template.h"

namespace tokendraw::jinja {
namespace {

enum class Flow { normal, break_loop, continue_loop };

struct Output {
  std::string text;
  MemoryCharge memory;

  void write(std::string_view more) {
    memory.grow(more.size());
    append(text, more);
  }
};

std::shared_ptr<Scope> open_scope(const Scope& outer, const Block& block) {
  spend(2);
  auto scope = std::make_shared<Scope>();
  scope->outer = &outer;
  for (const std::string& name : block.locals) scope->variables.set(name, Value::undefined(name));
  return scope;
}

class Renderer {
 public:
  explicit Renderer(Evaluator& evaluator) : evaluator_(evaluator) {}

  Flow run(const Block& block, Scope& scope, Output& out) {
    const DepthGuard level(evaluator_.depth, kMaxRenderDepth);
    for (const Statement& statement : block.statements) {
      if (const Flow flow = run(statement, scope, out); flow != Flow::normal) return flow;
    }
    return Flow::normal;
  }

 private:
  Flow run(const Statement& statement, Scope& scope, Output& out) {
    evaluator_.line = statement.line;
    switch (statement.kind) {
      case StatementKind::branch:
        return run_branch(statement, scope, out);
      case StatementKind::loop:
        return run_loop(statement, scope, out);
      case StatementKind::macro:
        define_macro(statement, scope);
        return Flow::normal;
      case StatementKind::break_loop:
        return Flow::break_loop;
      case StatementKind::continue_loop:
        return Flow::continue_loop;
      default:
        return run_value(statement, scope, out);
    }
  }

  // Computes one value, perhaps from a block's text, and assigns it or writes it.
  Flow run_value(const Statement& statement, Scope& scope, Output& out) {
    std::shared_ptr<Scope> inner;
    if (!statement.blocks.empty()) {
      inner = open_scope(scope, statement.blocks[0]);
      Output body;
      if (const Flow flow = run(statement.blocks[0], *inner, body); flow != Flow::normal)
        return flow;
      inner->captured = Value::string(body.text);
    }
    const Value value = evaluator_.evaluate(statement.expressions[0], inner ? *inner : scope);
    if (statement.kind == StatementKind::assign) {
      assign(statement.target, value, scope);
    } else if (statement.kind == StatementKind::filtered || value.is(Kind::string)) {
      out.write(value.as_string());
    } else {
      out.write(to_text(value));
    }
    return Flow::normal;
  }

  void assign(const Expression& target, const Value& value, Scope& scope) {
    if (target.kind == ExpressionKind::variable) return scope.variables.set(target.name, value);
    if (target.kind == ExpressionKind::attribute) {
      return evaluator_.evaluate(target.operands[0], scope).as_name_space().set(target.name, value);
    }
    const Value items = iterate(value);
    if (items.as_list().size() != target.operands.size()) {
      throw Error("cannot unpack " + std::to_string(items.as_list().size()) + " values into " +
                  std::to_string(target.operands.size()) + " names");
    }
    for (std::size_t i = 0; i < target.operands.size(); ++i) {
      assign(target.operands[i], items.as_list()[i], scope);
    }
  }

  Flow run_branch(const Statement& statement, Scope& scope, Output& out) {
    for (std::size_t i = 0; i < statement.blocks.size(); ++i) {
      if (i == statement.expressions.size() ||
          evaluator_.evaluate(statement.expressions[i], scope).truthy()) {
        return run(statement.blocks[i], scope, out);
      }
    }
    return Flow::normal;
  }

  Flow run_loop(const Statement& statement, Scope& scope, Output& out) {
    const Value source = iterate(evaluator_.evaluate(statement.expressions[0], scope));
    const auto state = std::make_shared<LoopState>(source, [&](const Value& item) {
      if (statement.expressions.size() == 1) return true;
      const auto inner = open_scope(scope, {});
      assign(statement.target, item, *inner);
      return evaluator_.evaluate(statement.expressions[1], *inner).truthy();
    });
    const Value loop = Value::loop(state, source.depth());
    // jinja2 runs `else` unless some iteration reached the end of the body.
    bool completed_once = false;
    for (std::size_t index = 0; state->has(index); ++index) {
      const auto inner = open_scope(scope, statement.blocks[0]);
      inner->variables.set("loop", loop);
      assign(statement.target, Value(state->move_to(index)), *inner);
      const Flow flow = run(statement.blocks[0], *inner, out);
      if (flow == Flow::break_loop) break;
      completed_once |= flow == Flow::normal;
    }
    state->finish();
    if (completed_once || statement.blocks.size() == 1) return Flow::normal;
    return run(statement.blocks[1], *open_scope(scope, statement.blocks[1]), out);
  }

  void define_macro(const Statement& macro, Scope& scope) {
    // The scope holds the macro, so the macro must not hold the scope.
    const auto call = [this, &macro, home = scope.weak_from_this()](const Arguments& arguments) {
      const std::shared_ptr<Scope> outer = home.lock();
      if (!outer) unsupported("calling a macro after the block that defined it has ended");
      const auto inner = open_scope(*outer, macro.blocks[0]);
      bind_parameters(macro, arguments, *inner);
      Output out;
      run(macro.blocks[0], *inner, out);
      return Value::string(out.text);
    };
    scope.variables.set(macro.target.name, Value::function(call));
  }

  void bind_parameters(const Statement& macro, const Arguments& arguments, Scope& scope) {
    const auto& names = macro.parameters;
    const std::size_t by_position = arguments.positional.size();
    if (by_position > names.size())
      throw Error("too many arguments for '" + macro.target.name + "'");
    std::vector<bool> given(names.size());
    for (std::size_t i = 0; i < names.size(); ++i) {
      given[i] = i < by_position;
      scope.variables.set(names[i],
                          given[i] ? arguments.positional[i] : Value::undefined(names[i]));
    }
    for (const auto& [name, value] : arguments.named) {
      spend(names.size() / 8);
      const std::size_t i = std::ranges::find(names, name) - names.begin();
      if (i == names.size() || given[i]) throw Error("unexpected argument '" + name + "'");
      given[i] = true;
      scope.variables.set(name, value);
    }
    std::size_t i = names.size() - macro.expressions.size();
    for (const Expression& fallback : macro.expressions) {
      if (!given[i]) scope.variables.set(names[i], evaluator_.evaluate(fallback, scope));
      ++i;
    }
  }

  Evaluator& evaluator_;
};

}  // namespace

std::string render(const Block& program, const Dict& variables,
                   std::span<const std::string_view> unavailable) {
  Evaluator evaluator(unavailable);
  try {
    List name_spaces;
    Scope globals;
    define_globals(globals.variables, name_spaces);
    for (const auto& [name, value] : variables) globals.variables.set(name, value);
    Output out;
    Renderer(evaluator).run(program, *open_scope(globals, program), out);
    return std::move(out.text);
  } catch (const Raised&) {
    throw;
  } catch (const Error& error) {
    throw Error(evaluator.line, error.what());
  }
}

}  // namespace tokendraw::jinja
