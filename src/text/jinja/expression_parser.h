// A recursive-descent parser for Jinja's expressions, over the lexer's tokens.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace tokendraw::jinja {

// Its errors carry no line: line() has it.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  int line() const { return peek().line; }
  // These three match a symbol or a keyword, never a string that spells one.
  bool at(std::string_view text, std::size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string expect_name();
  [[noreturn]] void unexpected(std::string_view wanted) const;

  Expression expression();
  // An expression, or a tuple without brackets.
  Expression expressions(bool allow_conditional = true);
  Expression target();
  Expression filter(Expression subject);

  template <typename... Operands>
  Expression node(ExpressionKind kind, std::string name = {}, Operands... operands) const {
    Expression result{.kind = kind, .line = last_line_, .name = std::move(name)};
    (add(result, std::move(operands)), ...);
    return result;
  }
  Expression literal(Value value) const;

 private:
  using Rule = Expression (ExpressionParser::*)();

  static void add(Expression& parent, Expression operand);
  Expression chain(ExpressionKind kind, std::initializer_list<std::string_view> symbols, Rule rule);
  Expression tuple_of(Rule rule);
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression unary();
  Expression primary();
  Expression number();
  Expression collection(ExpressionKind kind, std::string_view closing);
  Expression postfix(Expression subject);
  Expression subscript(Expression subject);
  Expression test(Expression subject);
  Expression with_arguments(Expression call);
  Expression single_target();

  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  int last_line_ = 1;
  int depth_ = 0;
};

}  // namespace tokendraw::jinja
