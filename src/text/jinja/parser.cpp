// Statements. Expressions are in expression_parser.cpp.
#include <algorithm>

#include "text/jinja/analysis.h"
#include "text/jinja/expression_parser.h"
#include "text/jinja/template.h"
#include "text/jinja/text.h"

namespace tokendraw::jinja {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view source) : in_(tokenize(source)) {}

  Block run() {
    try {
      return statements({});
    } catch (const Error& error) {
      throw Error(in_.line(), error.what());
    }
  }

 private:
  using Words = std::initializer_list<std::string_view>;

  // Stops with one of the closing words as the next token, or at the end if there are none.
  Block statements(Words closing) {
    const DepthGuard level(depth_, kMaxNesting);
    Block block;
    while (in_.peek().kind != TokenKind::end) {
      Statement statement{.line = in_.line()};
      if (in_.peek().kind == TokenKind::text) {
        statement.expressions.push_back(in_.literal(Value::string(in_.next().text)));
      } else if (in_.accept("{{")) {
        statement.expressions.push_back(in_.expressions());
        in_.expect("}}");
      } else {
        in_.expect("{%");
        if (std::ranges::any_of(closing, [this](auto word) { return in_.at(word); })) return block;
        read_tag(statement);
        in_.expect("%}");
      }
      block.statements.push_back(std::move(statement));
    }
    if (closing.size() > 0) in_.unexpected("'" + std::string(*closing.begin()) + "'");
    return block;
  }

  // Adds the block that follows the present tag, and returns the word that closed it.
  std::string read_block(Statement& statement, Words closing) {
    in_.accept(":");
    in_.expect("%}");
    statement.blocks.push_back(statements(closing));
    return in_.next().text;
  }

  void read_tag(Statement& statement) {
    const std::string tag = in_.expect_name();
    if (tag == "if") return read_if(statement);
    if (tag == "for") return read_for(statement);
    if (tag == "set") return read_set(statement);
    if (tag == "macro") return read_macro(statement);
    if (tag == "filter") {
      statement.kind = StatementKind::filtered;
      statement.expressions.push_back(filters(in_.filter(captured())));
      read_block(statement, {"endfilter"});
    } else if (tag == "generation") {
      // It marks the assistant's text for training, and renders as a macro's body would.
      statement.kind = StatementKind::filtered;
      statement.expressions.push_back(captured());
      read_function_body(statement, "endgeneration");
    } else if (tag == "break" || tag == "continue") {
      if (!in_loop_) throw Error("'" + tag + "' is outside a loop");
      statement.kind = tag == "break" ? StatementKind::break_loop : StatementKind::continue_loop;
    } else if (tag.starts_with("end") || tag == "else" || tag == "elif") {
      throw Error("unexpected '" + tag + "'");
    } else {
      unsupported("the tag '" + tag + "'");
    }
  }

  void read_if(Statement& statement) {
    statement.kind = StatementKind::branch;
    std::string closing = "elif";
    while (closing == "elif") {
      statement.expressions.push_back(in_.expressions(false));
      closing = read_block(statement, {"endif", "elif", "else"});
    }
    if (closing == "else") read_block(statement, {"endif"});
  }

  void read_for(Statement& statement) {
    statement.kind = StatementKind::loop;
    statement.target = in_.target();
    in_.expect("in");
    statement.expressions.push_back(in_.expressions(false));
    if (in_.accept("if")) statement.expressions.push_back(in_.expression());
    if (in_.at("recursive")) unsupported("a recursive loop");
    const bool outer = std::exchange(in_loop_, true);
    const std::string closing = read_block(statement, {"endfor", "else"});
    in_loop_ = outer;
    if (closing == "else") read_block(statement, {"endfor"});
  }

  void read_set(Statement& statement) {
    statement.kind = StatementKind::assign;
    statement.target = in_.target();
    if (statement.target.kind == ExpressionKind::variable && in_.accept(".")) {
      statement.target =
          in_.node(ExpressionKind::attribute, in_.expect_name(), std::move(statement.target));
    }
    if (in_.accept("=")) {
      statement.expressions.push_back(in_.expressions());
    } else {
      statement.expressions.push_back(filters(captured()));
      read_block(statement, {"endset"});
    }
  }

  void read_macro(Statement& statement) {
    statement.kind = StatementKind::macro;
    statement.target = in_.node(ExpressionKind::variable, in_.expect_name());
    in_.expect("(");
    while (!in_.accept(")")) {
      if (!statement.parameters.empty()) in_.expect(",");
      if (statement.parameters.size() == kMaxChain) throw Error("too many parameters");
      if (std::ranges::count(statement.parameters, in_.peek().text) > 0) {
        in_.unexpected("a new parameter name");
      }
      statement.parameters.push_back(in_.expect_name());
      if (in_.accept("=")) {
        statement.expressions.push_back(in_.expression());
      } else if (!statement.expressions.empty()) {
        in_.unexpected("a default value");
      }
    }
    read_function_body(statement, "endmacro");
  }

  void read_function_body(Statement& statement, std::string_view closing) {
    const bool outer = std::exchange(in_loop_, false);
    read_block(statement, {closing});
    in_loop_ = outer;
  }

  Expression captured() const { return in_.node(ExpressionKind::captured); }

  Expression filters(Expression subject) {
    while (in_.accept("|")) subject = in_.filter(std::move(subject));
    return subject;
  }

  ExpressionParser in_;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    throw Error("the template exceeds the limit of " + std::to_string(kMaxSourceBytes) + " bytes");
  }
  if (!is_utf8(source)) throw Error("the template is not valid UTF-8");
  Block program = Parser(source).run();
  analyse(program);
  return program;
}

}  // namespace tokendraw::jinja
