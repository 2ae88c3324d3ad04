#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "text/jinja/access.h"
#include "text/jinja/error.h"
#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"
#include "text/jinja/text.h"

namespace tokendraw::jinja {
namespace {

[[noreturn]] void mismatch(std::string_view symbol, const Value& left, const Value& right) {
  if (left.is(Kind::undefined)) left.expected("a value");
  if (right.is(Kind::undefined)) right.expected("a value");
  throw Error("'" + std::string(symbol) + "' does not apply to " + left.type_name() + " and " +
              right.type_name());
}

bool is_list_or_tuple(const Value& value) { return value.is(Kind::list) || value.is(Kind::tuple); }

Value integer_arithmetic(std::string_view symbol, std::int64_t a, std::int64_t b) {
  std::int64_t result = 1;
  bool overflow = false;
  if (symbol == "+") {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (symbol == "-") {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (symbol == "*") {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (symbol == "**") {
    if (a <= 1) return Value::integer(b == 0 ? 1 : a);
    while (b-- > 0 && !overflow) overflow = __builtin_mul_overflow(result, a, &result);
  } else if (a == INT64_MIN && b == -1) {
    overflow = true;
  } else {
    // Python rounds a quotient down, not towards zero.
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = symbol == "//" ? a / b - (rounded_up ? 1 : 0) : a % b + (rounded_up ? b : 0);
  }
  if (overflow) unsupported("an integer beyond 64 bits");
  return Value::integer(result);
}

Value arithmetic(std::string_view symbol, const Value& left, const Value& right) {
  const double a = left.as_real();
  const double b = right.as_real();
  if (b == 0 && (symbol == "/" || symbol == "//" || symbol == "%")) throw Error("division by zero");
  // In jinja2 the sign of such a power depends on whether its base is a constant.
  if (symbol == "**" && std::signbit(a)) unsupported("a power of a negative number");
  if (left.is_integral() && right.is_integral()) {
    if (symbol == "/") {
      if (std::max(std::abs(a), std::abs(b)) >= 0x1p53) unsupported("'/' on integers this large");
    } else if (symbol != "**" || b >= 0) {
      return integer_arithmetic(symbol, left.as_integer(), right.as_integer());
    }
  }
  if (symbol == "+") return Value::real(a + b);
  if (symbol == "-") return Value::real(a - b);
  if (symbol == "*") return Value::real(a * b);
  if (symbol == "/") return Value::real(a / b);
  if (symbol == "**") return Value::real(std::pow(a, b));
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  if (symbol == "%") return Value::real(std::copysign(remainder, b));
  if (std::abs(a / b) >= 0x1p50) unsupported("'//' on floats this far apart");
  return Value::real(std::copysign(std::round((a - remainder) / b), a / b));
}

Value repeat(const Value& value, std::int64_t times) {
  if (value.is_markup()) unsupported("repeating a safe string");
  if (!value.truthy()) return value;
  if (value.is(Kind::string)) {
    std::string text;
    for (std::int64_t i = 0; i < times; ++i) append(text, value.as_string());
    return Value::string(text);
  }
  const auto items = List::make();
  for (std::int64_t i = 0; i < times; ++i) {
    for (const Value& item : value.as_list()) items->push(item);
  }
  return Value::sequence(value.kind(), items);
}

Value add(const Value& left, const Value& right) {
  if (left.kind() != right.kind()) mismatch("+", left, right);
  if (left.is_markup() || right.is_markup()) {
    return Value::markup(escape_html(left) + escape_html(right));
  }
  if (left.is(Kind::string)) return Value::string(left.as_string() + right.as_string());
  if (!is_list_or_tuple(left)) mismatch("+", left, right);
  const auto items = List::make();
  for (const Value& item : left.as_list()) items->push(item);
  for (const Value& item : right.as_list()) items->push(item);
  return Value::sequence(left.kind(), items);
}

std::partial_ordering order(std::string_view symbol, const Value& left, const Value& right) {
  spend(1);
  if (left.is_number() && right.is_number()) return left.as_exact() <=> right.as_exact();
  if (left.is(Kind::string) && right.is(Kind::string)) {
    spend_bytes(std::min(left.as_string().size(), right.as_string().size()));
    return left.as_string() <=> right.as_string();
  }
  if (left.kind() != right.kind() || !is_list_or_tuple(left)) mismatch(symbol, left, right);
  const List& a = left.as_list();
  const List& b = right.as_list();
  const auto [in_a, in_b] = std::ranges::mismatch(a, b, equal);
  if (in_a == a.end() || in_b == b.end()) return a.size() <=> b.size();
  return order(symbol, *in_a, *in_b);
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::string)) {
    return find(container.as_string(), item.as_string()) != std::string::npos;
  }
  if (container.is(Kind::dict)) return container.as_dict().find(item) != nullptr;
  const Value items = iterate(container);
  return std::ranges::any_of(items.as_list(), [&](const Value& each) { return equal(each, item); });
}

}  // namespace

Value apply_operator(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") return Value::string(to_text(left) + to_text(right));
  if (left.is_number() && right.is_number()) return arithmetic(symbol, left, right);
  if (symbol == "+") return add(left, right);
  if (symbol == "%" && left.is(Kind::string)) return percent_format(left, right);
  if (symbol == "*") {
    const Value& repeated = left.is_integral() ? right : left;
    const Value& times = left.is_integral() ? left : right;
    if (times.is_integral() && (repeated.is(Kind::string) || is_list_or_tuple(repeated))) {
      return repeat(repeated, times.as_integer());
    }
  }
  mismatch(symbol, left, right);
}

Value negate(const Value& value) {
  return value.is_integral() ? integer_arithmetic("-", 0, value.as_integer())
                             : Value::real(-value.as_real());
}

bool compare(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return equal(left, right);
  if (symbol == "!=") return !equal(left, right);
  if (symbol == "in") return contains(right, left);
  if (symbol == "not in") return !contains(right, left);
  const std::partial_ordering result = order(symbol, left, right);
  if (std::is_eq(result)) return symbol.ends_with('=');
  return std::is_lt(result) == symbol.starts_with('<');
}

}  // namespace tokendraw::jinja
