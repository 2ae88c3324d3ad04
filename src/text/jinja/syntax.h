// A parsed template.
#pragma once

#include <string>
#include <vector>

#include "text/jinja/value.h"

namespace tokendraw::jinja {

enum class ExpressionKind {
  literal,      // value
  variable,     // name
  captured,     // The text of the enclosing set or filter block.
  list,         // [operands...]
  tuple,        // (operands...)
  dict,         // {0: 1, 2: 3, ...}
  attribute,    // 0.name
  item,         // 0[1]
  slice,        // 0[1:2:3]
  call,         // 0(operands...), where `labels` names the last arguments
  filter,       // 0 | name(operands...), likewise
  test,         // 0 is name(operands...), likewise
  spread,       // *0, as the last argument
  unary,        // name 0
  binary,       // 0 name 1
  logical,      // 0 name 1, where 1 may be left unevaluated
  comparison,   // 0 labels[0] 1 labels[1] 2 ...
  conditional,  // 0 if 1 else 2, where 2 may be absent
};

struct Expression {
  ExpressionKind kind = ExpressionKind::literal;
  int line = 0;
  int height = 1;
  std::string name;
  Value value;
  std::vector<Expression> operands;
  std::vector<std::string> labels;
};

enum class StatementKind {
  output,         // {{ expressions[0] }}, and plain text
  branch,         // One block for each condition in `expressions`, then perhaps one for else.
  loop,           // for target in expressions[0] if expressions[1]: blocks[0], else blocks[1]
  assign,         // set target = expressions[0], which may use the captured blocks[0]
  filtered,       // Writes expressions[0], which uses the captured blocks[0].
  macro,          // target(parameters), with `expressions` as the last ones' defaults: blocks[0]
  break_loop,     // break
  continue_loop,  // continue
};

struct Statement;

struct Block {
  std::vector<Statement> statements;
  // If the block is a scope: the names that are undefined in it until it sets them.
  std::vector<std::string> locals;
};

struct Statement {
  StatementKind kind = StatementKind::output;
  int line = 0;
  Expression target;  // A variable, a tuple of targets, or a namespace's attribute.
  std::vector<std::string> parameters;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

}  // namespace tokendraw::jinja
