// The filters on one value. Those on sequences are in sequence_filters.cpp.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/error.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/text.h"

namespace tokendraw::jinja {
namespace {

// Most filters keep a string's safe mark.
Value marked_like(const Value& original, std::string_view text) {
  return original.is_markup() ? Value::markup(text) : Value::string(text);
}

std::string indentation(const Value& width) {
  return (width.is(Kind::string) ? width : apply_operator("*", Value::string(" "), width))
      .as_string();
}

Value default_filter(const Value& value, const Arguments& arguments) {
  const auto bound =
      arguments.bind({{"default_value", Value::string("")}, {"boolean", Value::boolean(false)}});
  return value.is(Kind::undefined) || (bound[1].truthy() && !value.truthy()) ? bound[0] : value;
}

Value string_filter(const Value& value) { return marked_like(value, to_text(value)); }

template <std::string (*text_of)(const Value&)>
Value markup_filter(const Value& value) {
  return Value::markup(text_of(value));
}

template <std::string (*change)(std::string_view)>
Value case_filter(const Value& value) {
  return marked_like(value, change(to_text(value)));
}

bool separates_words(std::string_view character) {
  return find("-({[<", character) != std::string::npos || is_space(code_point(character));
}

// Unlike str.title(), this starts a word only after whitespace, a hyphen or an opening bracket.
Value title_filter(const Value& value) {
  const std::string text = to_text(value);
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    std::size_t size = 0;
    for (std::string_view ahead = rest;
         !ahead.empty() && !separates_words(take_character(ahead));) {
      size = rest.size() - ahead.size();
    }
    const std::string_view first = take_character(rest);
    const std::string_view tail = rest.substr(0, size > 0 ? size - first.size() : 0);
    append(result, upper(first) + lower(tail));
    rest.remove_prefix(tail.size());
  }
  return Value::string(result);
}

Value trim_filter(const Value& value, const Arguments& arguments) {
  const Value characters = arguments.bind({{"chars", Value::none()}})[0];
  return marked_like(value, strip(to_text(value), Side::both,
                                  characters.is(Kind::none) ? nullptr : &characters.as_string()));
}

Value replace_filter(const Value& value, const Arguments& arguments) {
  const auto bound = arguments.bind({"old", "new", {"count", Value::none()}});
  return Value::string(replace(to_text(value), to_text(bound[0]), to_text(bound[1]),
                               bound[2].is(Kind::none) ? -1 : bound[2].as_integer()));
}

Value indent_filter(const Value& value, const Arguments& arguments) {
  if (value.is_markup() || arguments.has_markup()) unsupported("indenting a safe string");
  const Value no = Value::boolean(false);
  const auto bound = arguments.bind({{"width", Value::integer(4)}, {"first", no}, {"blank", no}});
  const std::string prefix = indentation(bound[0]);
  const Value lines =
      get_attribute(Value::string(value.as_string() + "\n"), "splitlines").as_function()({});
  std::string text;
  bool first = true;
  for (const Value& line : lines.as_list()) {
    if (!first) append(text, "\n");
    if (first ? bound[1].truthy() : bound[2].truthy() || line.truthy()) append(text, prefix);
    append(text, line.as_string());
    first = false;
  }
  return Value::string(text);
}

Value format_filter(const Value& value, const Arguments& arguments) {
  if (!arguments.named.empty()) unsupported("the filter 'format' with named values");
  return percent_format(string_filter(value), make_sequence(Kind::tuple, arguments.positional));
}

// transformers replaces Jinja's tojson with this one, which leaves HTML alone.
Value tojson_filter(const Value& value, const Arguments& arguments) {
  const Value no = Value::boolean(false);
  const auto bound = arguments.bind({{"ensure_ascii", no},
                                     {"indent", Value::none()},
                                     {"separators", Value::none()},
                                     {"sort_keys", no}});
  if (arguments.has_markup()) unsupported("a safe string as an option of 'tojson'");
  TojsonOptions style{.ensure_ascii = bound[0].truthy(), .sort_keys = bound[3].truthy()};
  if (!bound[1].is(Kind::none)) {
    style.indent = indentation(bound[1]);
    style.item_separator = ",";
  }
  if (!bound[2].is(Kind::none)) {
    const Value separators = iterate(bound[2]);
    const List& both = separators.as_list();
    if (both.size() != 2) throw Error("'separators' must be two strings");
    if (both[0].is_markup() || both[1].is_markup()) unsupported("a safe string as a separator");
    style.item_separator = both[0].as_string();
    style.key_separator = both[1].as_string();
  }
  return Value::string(to_json(value, style));
}

// Nothing where Python's float() fails too.
std::optional<Value> parse_number(const Value& value, bool prefer_integer) {
  if (value.is(Kind::undefined)) value.expected("a number");
  if (value.is_number()) return value;
  if (!value.is(Kind::string)) return std::nullopt;
  std::string_view text = strip(value.as_string(), Side::both);
  spend(value.as_string().size() / 4);
  // Python also reads underscores and other scripts' digits, and strips less than strip() does.
  if (std::ranges::any_of(value.as_string(), [](unsigned char byte) {
        return byte == '_' || byte >= 0x80 || (byte >= 0x1C && byte <= 0x1F);
      })) {
    unsupported("reading a number from this text");
  }
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const char* begin = text.data();
  const char* end = begin + text.size();
  std::int64_t whole = 0;
  double real = 0;
  auto read = std::from_chars(begin, end, whole);
  const bool is_integer = prefer_integer && read.ptr == end;
  if (!is_integer) read = std::from_chars(begin, end, real);
  if (text.empty() || read.ptr != end) return std::nullopt;
  if (read.ec != std::errc()) unsupported("a number of this size");
  return is_integer ? Value::integer(whole) : Value::real(real);
}

Value int_filter(const Value& value, const Arguments& arguments) {
  const auto bound = arguments.bind({{"default", Value::integer(0)}});
  const std::optional<Value> number = parse_number(value, true);
  if (!number) return bound[0];
  if (number->is_integral()) return Value::integer(number->as_integer());
  if (std::abs(number->as_real()) >= 0x1p63) unsupported("an integer beyond 64 bits");
  return Value::integer(static_cast<std::int64_t>(number->as_real()));
}

Value float_filter(const Value& value, const Arguments& arguments) {
  const auto bound = arguments.bind({{"default", Value::real(0)}});
  const std::optional<Value> number = parse_number(value, false);
  return number ? Value::real(number->as_real()) : bound[0];
}

Value abs_filter(const Value& value) {
  return std::signbit(value.as_real()) ? negate(value) : negate(negate(value));
}

constexpr NamedBuiltin kFilters[] = {
    {"abs", no_arguments<abs_filter>},
    {"capitalize", no_arguments<case_filter<capitalize>>},
    {"d", default_filter},
    {"default", default_filter},
    {"e", no_arguments<markup_filter<escape_html>>},
    {"escape", no_arguments<markup_filter<escape_html>>},
    {"float", float_filter},
    {"format", format_filter},
    {"indent", indent_filter},
    {"int", int_filter},
    {"lower", no_arguments<case_filter<lower>>},
    {"replace", replace_filter},
    {"safe", no_arguments<markup_filter<to_text>>},
    {"string", no_arguments<string_filter>},
    {"title", no_arguments<title_filter>},
    {"tojson", tojson_filter},
    {"trim", trim_filter},
    {"upper", no_arguments<case_filter<upper>>},
};

}  // namespace

Builtin find_filter(std::string_view name) {
  const Builtin filter = find_builtin(kFilters, name);
  return filter != nullptr ? filter : find_sequence_filter(name);
}

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  const Builtin filter = find_filter(name);
  if (filter == nullptr) unsupported("the filter '" + std::string(name) + "'");
  spend(2);
  return filter(subject, arguments);
}

}  // namespace tokendraw::jinja
