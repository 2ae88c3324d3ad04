#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>

#include "text/jinja/error.h"

namespace tokendraw::jinja {

using enum ExpressionKind;

const Token& ExpressionParser::peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::next() {
  const Token& token = peek();
  ++position_;
  last_line_ = token.line;
  return token;
}

bool ExpressionParser::at(std::string_view text, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == TokenKind::symbol || token.kind == TokenKind::name) && token.text == text;
}

bool ExpressionParser::accept(std::string_view text) {
  if (!at(text)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) unexpected("'" + std::string(text) + "'");
}

std::string ExpressionParser::expect_name() {
  if (peek().kind != TokenKind::name) unexpected("a name");
  return next().text;
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  throw Error(
      "expected " + std::string(wanted) + ", found " +
      (peek().kind == TokenKind::end ? "the end of the template" : "'" + peek().text + "'"));
}

Expression ExpressionParser::literal(Value value) const {
  return {.line = last_line_, .value = std::move(value)};
}

void ExpressionParser::add(Expression& parent, Expression operand) {
  check_nesting(operand.height + 1, kMaxChain);
  parent.height = std::max(parent.height, operand.height + 1);
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::chain(ExpressionKind kind,
                                   std::initializer_list<std::string_view> symbols, Rule rule) {
  Expression left = (this->*rule)();
  while (std::ranges::any_of(symbols, [this](std::string_view symbol) { return at(symbol); })) {
    left = node(kind, next().text, std::move(left));
    add(left, (this->*rule)());
  }
  return left;
}

Expression ExpressionParser::tuple_of(Rule rule) {
  Expression first = (this->*rule)();
  if (!at(",")) return first;
  Expression items = node(tuple, {}, std::move(first));
  while (accept(",") && !at("}}") && !at("%}") && !at(")")) add(items, (this->*rule)());
  return items;
}

Expression ExpressionParser::expressions(bool allow_conditional) {
  return tuple_of(allow_conditional ? &ExpressionParser::expression
                                    : &ExpressionParser::disjunction);
}

Expression ExpressionParser::target() { return tuple_of(&ExpressionParser::single_target); }

Expression ExpressionParser::single_target() {
  const DepthGuard level(depth_, kMaxNesting);
  if (accept("(")) {
    Expression inner = target();
    expect(")");
    return inner;
  }
  if (peek().kind != TokenKind::name) unexpected("a name");
  Expression name = primary();
  if (name.kind != variable) throw Error("a constant cannot be assigned to");
  return name;
}

Expression ExpressionParser::expression() {
  const DepthGuard level(depth_, kMaxNesting);
  Expression result = disjunction();
  while (accept("if")) {
    result = node(conditional, {}, std::move(result), disjunction());
    if (accept("else")) add(result, expression());
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  return chain(logical, {"or"}, &ExpressionParser::conjunction);
}

Expression ExpressionParser::conjunction() {
  return chain(logical, {"and"}, &ExpressionParser::negation);
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const DepthGuard level(depth_, kMaxNesting);
  return node(ExpressionKind::unary, "not", negation());
}

Expression ExpressionParser::comparison() {
  Expression result = node(ExpressionKind::comparison, {}, sum());
  while (true) {
    if (at("not") && at("in", 1)) {
      next();
      result.labels.push_back("not " + next().text);
    } else if (at("==") || at("!=") || at("<") || at("<=") || at(">") || at(">=") || at("in")) {
      result.labels.push_back(next().text);
    } else {
      return std::move(result.labels.empty() ? result.operands[0] : result);
    }
    result.line = last_line_;
    add(result, sum());
  }
}

Expression ExpressionParser::sum() {
  return chain(binary, {"+", "-"}, &ExpressionParser::concatenation);
}

Expression ExpressionParser::concatenation() {
  return chain(binary, {"~"}, &ExpressionParser::product);
}

Expression ExpressionParser::product() {
  return chain(binary, {"*", "/", "//", "%"}, &ExpressionParser::power);
}

Expression ExpressionParser::power() { return chain(binary, {"**"}, &ExpressionParser::filtered); }

Expression ExpressionParser::filtered() {
  Expression result = unary();
  while (true) {
    if (accept("|")) {
      result = filter(std::move(result));
    } else if (accept("is")) {
      result = test(std::move(result));
    } else if (at("(")) {
      result = with_arguments(node(call, {}, std::move(result)));
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::unary() {
  if (!at("-") && !at("+")) return postfix(primary());
  const DepthGuard level(depth_, kMaxNesting);
  const std::string sign = next().text;
  return node(ExpressionKind::unary, sign, unary());
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return literal(Value::boolean(true));
  if (accept("false") || accept("False")) return literal(Value::boolean(false));
  if (accept("none") || accept("None")) return literal(Value::none());
  if (accept("[")) return collection(list, "]");
  if (accept("{")) return collection(dict, "}");
  if (accept("(")) {
    Expression inner = at(")") ? node(tuple) : expressions();
    expect(")");
    return inner;
  }
  if (peek().kind == TokenKind::name) return node(variable, next().text);
  if (peek().kind == TokenKind::integer || peek().kind == TokenKind::real) return number();
  if (peek().kind != TokenKind::string) unexpected("a value");
  std::string text;
  while (peek().kind == TokenKind::string) text += next().text;
  return literal(Value::string(text));
}

Expression ExpressionParser::number() {
  const Token& token = next();
  const auto read = [&token](auto number) {
    const char* start = token.text.data();
    if (std::from_chars(start, start + token.text.size(), number).ec != std::errc()) {
      unsupported("the number '" + token.text + "'");
    }
    return number;
  };
  return literal(token.kind == TokenKind::integer ? Value::integer(read(std::int64_t{}))
                                                  : Value::real(read(0.0)));
}

Expression ExpressionParser::collection(ExpressionKind kind, std::string_view closing) {
  Expression result = node(kind);
  while (!at(closing)) {
    add(result, expression());
    if (kind == dict) {
      expect(":");
      add(result, expression());
    }
    if (!accept(",")) break;
  }
  expect(closing);
  return result;
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    if (accept(".")) {
      subject = peek().kind == TokenKind::integer
                    ? node(item, {}, std::move(subject), number())
                    : node(attribute, expect_name(), std::move(subject));
    } else if (accept("[")) {
      subject = subscript(std::move(subject));
      expect("]");
    } else if (at("(")) {
      subject = with_arguments(node(call, {}, std::move(subject)));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::subscript(Expression subject) {
  Expression first = at(":") ? literal(Value::none()) : expression();
  if (!accept(":")) return node(item, {}, std::move(subject), std::move(first));
  Expression result = node(slice, {}, std::move(subject), std::move(first));
  add(result, at(":") || at("]") ? literal(Value::none()) : expression());
  add(result, accept(":") && !at("]") ? expression() : literal(Value::none()));
  return result;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = node(ExpressionKind::filter, expect_name(), std::move(subject));
  return at("(") ? with_arguments(std::move(result)) : std::move(result);
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = accept("not");
  Expression result = node(ExpressionKind::test, expect_name(), std::move(subject));
  if (at("(")) {
    result = with_arguments(std::move(result));
  } else if (peek().kind == TokenKind::symbol ? at("[") || at("{")
                                              : !at("else") && !at("or") && !at("and")) {
    if (at("is")) throw Error("tests cannot be chained");
    add(result, postfix(primary()));
  }
  return negated ? node(ExpressionKind::unary, "not", std::move(result)) : std::move(result);
}

Expression ExpressionParser::with_arguments(Expression call) {
  expect("(");
  while (!at(")")) {
    if (at("**")) unsupported("unpacking arguments with '**'");
    if (call.labels.empty() && accept("*")) {
      add(call, node(spread, {}, expression()));
      break;
    }
    if (at("=", 1)) {
      if (call.labels.size() == kMaxChain) throw Error("too many arguments");
      if (std::ranges::count(call.labels, peek().text) > 0) unexpected("a new argument name");
      call.labels.push_back(expect_name());
      next();
    } else if (!call.labels.empty()) {
      unexpected("a named argument");
    }
    add(call, expression());
    if (!accept(",")) break;
  }
  expect(")");
  return call;
}

}  // namespace tokendraw::jinja
