// The methods of Python's str and dict.
#include <algorithm>
#include <array>
#include <ranges>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/error.h"
#include "text/jinja/formatting.h"
#include "text/jinja/text.h"

namespace tokendraw::jinja {
namespace {

constexpr auto kNoPlace = std::string::npos;

template <Side side>
Value strip_method(const Value& self, const Arguments& arguments) {
  const Value characters = arguments.bind({{"", Value::none()}})[0];
  return Value::string(
      strip(self.as_string(), side, characters.is(Kind::none) ? nullptr : &characters.as_string()));
}

template <Side side>
bool has_affix(std::string_view text, const Value& affix) {
  spend_bytes(affix.as_string().size());
  return side == Side::left ? text.starts_with(affix.as_string())
                            : text.ends_with(affix.as_string());
}

template <Side side>
Value affix_method(const Value& self, const Arguments& arguments) {
  const Value affix = arguments.bind({""})[0];
  const auto matches = [&](const Value& each) { return has_affix<side>(self.as_string(), each); };
  return Value::boolean(affix.is(Kind::tuple) ? std::ranges::any_of(affix.as_list(), matches)
                                              : matches(affix));
}

template <Side side>
Value remove_affix_method(const Value& self, const Arguments& arguments) {
  const Value affix = arguments.bind({""})[0];
  const std::string_view text = self.as_string();
  if (!has_affix<side>(text, affix)) return self;
  const std::size_t size = affix.as_string().size();
  return Value::string(text.substr(side == Side::left ? size : 0, text.size() - size));
}

template <std::string (*change)(std::string_view)>
Value case_method(const Value& self) {
  return Value::string(change(self.as_string()));
}

std::string title(std::string_view text) {
  std::string result;
  for (bool in_word = false; !text.empty();) {
    const std::string_view character = take_character(text);
    if (character.size() > 1) unsupported("title() on text that is not ASCII");
    append(result, in_word ? lower(character) : upper(character));
    in_word = lower(character) != upper(character);
  }
  return result;
}

// Searching from the right is searching from the left in reversed bytes.
template <Side side>
std::string oriented(std::string_view text) {
  spend_bytes(text.size());
  return side == Side::left ? std::string(text) : std::string(text.rbegin(), text.rend());
}

template <Side side>
Value find_method_of(const Value& self, const Arguments& arguments) {
  const Value needle = arguments.bind({""})[0];
  const std::string_view text = self.as_string();
  std::size_t offset = find(oriented<side>(text), oriented<side>(needle.as_string()));
  if (offset == kNoPlace) return Value::integer(-1);
  if (side == Side::right) offset = text.size() - offset - needle.as_string().size();
  return Value::integer(static_cast<std::int64_t>(text_length(text.substr(0, offset))));
}

Value split_on_whitespace(std::string_view text, std::int64_t limit) {
  const auto parts = List::make();
  for (std::int64_t done = 0; !(text = strip(text, Side::left)).empty(); ++done) {
    std::size_t size = done == limit ? text.size() : 0;
    for (std::string_view rest = text.substr(size);
         !rest.empty() && !is_space(code_point(take_character(rest)));) {
      size = text.size() - rest.size();
    }
    spend(size / 8);
    parts->push(Value::string(text.substr(0, size)));
    text.remove_prefix(size);
  }
  return Value::sequence(Kind::list, parts);
}

template <Side side>
Value split_method(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"sep", Value::none()}, {"maxsplit", Value::integer(-1)}});
  const std::int64_t limit = bound[1].as_integer();
  if (bound[0].is(Kind::none)) {
    if (side == Side::right && limit >= 0) unsupported("rsplit() on whitespace with a limit");
    return split_on_whitespace(self.as_string(), limit);
  }
  const std::string separator = oriented<side>(bound[0].as_string());
  if (separator.empty()) throw Error("the separator is empty");
  const std::string text = oriented<side>(self.as_string());
  const auto parts = List::make();
  std::string_view rest = text;
  for (std::int64_t done = 0;; ++done) {
    const std::size_t end = done == limit ? kNoPlace : find(rest, separator);
    parts->push(Value::string(oriented<side>(rest.substr(0, end))));
    if (end == kNoPlace) break;
    rest.remove_prefix(end + separator.size());
  }
  return get_slice(Value::sequence(Kind::list, parts), Value::none(), Value::none(),
                   Value::integer(side == Side::left ? 1 : -1));
}

Value splitlines_method(const Value& self) {
  constexpr std::u32string_view kBreaks = U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029";
  const auto lines = List::make();
  std::string line;
  spend(self.as_string().size() / 4);
  for (std::string_view rest = self.as_string(); !rest.empty();) {
    const std::string_view character = take_character(rest);
    if (kBreaks.find(code_point(character)) == kNoPlace) {
      line += character;
      continue;
    }
    if (character == "\r" && rest.starts_with('\n')) rest.remove_prefix(1);
    lines->push(Value::string(std::exchange(line, {})));
  }
  if (!line.empty()) lines->push(Value::string(line));
  return Value::sequence(Kind::list, lines);
}

Value replace_method(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({"", "", {"", Value::integer(-1)}});
  return Value::string(
      replace(self.as_string(), bound[0].as_string(), bound[1].as_string(), bound[2].as_integer()));
}

Value count_method(const Value& self, const Arguments& arguments) {
  const Value needle = arguments.bind({""})[0];
  const std::string& text = self.as_string();
  const std::size_t size = needle.as_string().size();
  return Value::integer(static_cast<std::int64_t>(
      size == 0 ? length(self) + 1
                : (text.size() - replace(text, needle.as_string(), "").size()) / size));
}

Value join_method(const Value& self, const Arguments& arguments) {
  return join(arguments.bind({""})[0], self.as_string(), &Value::as_string);
}

Value get_method(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({"", {"", Value::none()}});
  const Value* found = self.as_dict().find(bound[0]);
  return found != nullptr ? *found : bound[1];
}

Value items_method(const Value& self) {
  return Value::sequence(Kind::view, dict_items(self.as_dict()));
}

// The keys are part 0 of the entries, and the values part 1.
template <std::size_t part>
Value view_method(const Value& self) {
  return make_sequence(Kind::view, std::views::elements<part>(self.as_dict()));
}

constexpr NamedBuiltin kStringMethods[] = {
    {"capitalize", no_arguments<case_method<capitalize>>},
    {"count", count_method},
    {"endswith", affix_method<Side::right>},
    {"find", find_method_of<Side::left>},
    {"format", brace_format},
    {"join", join_method},
    {"lower", no_arguments<case_method<lower>>},
    {"lstrip", strip_method<Side::left>},
    {"removeprefix", remove_affix_method<Side::left>},
    {"removesuffix", remove_affix_method<Side::right>},
    {"replace", replace_method},
    {"rfind", find_method_of<Side::right>},
    {"rsplit", split_method<Side::right>},
    {"rstrip", strip_method<Side::right>},
    {"split", split_method<Side::left>},
    {"splitlines", no_arguments<splitlines_method>},
    {"startswith", affix_method<Side::left>},
    {"strip", strip_method<Side::both>},
    {"title", no_arguments<case_method<title>>},
    {"upper", no_arguments<case_method<upper>>},
};

constexpr NamedBuiltin kDictMethods[] = {
    {"get", get_method},
    {"items", no_arguments<items_method>},
    {"keys", no_arguments<view_method<0>>},
    {"values", no_arguments<view_method<1>>},
};

// Python's other attributes, between spaces. They must not pass for undefined.
std::string_view other_attributes(const Value& value) {
  if (value.is_number()) {
    return " as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex"
           " imag is_integer numerator real to_bytes ";
  }
  switch (value.kind()) {
    case Kind::string:
      return " casefold center encode expandtabs format_map index isalnum isalpha isascii isdecimal"
             " isdigit isidentifier islower isnumeric isprintable isspace istitle isupper ljust"
             " maketrans partition rindex rjust rpartition swapcase translate zfill ";
    case Kind::list:
      return " append clear copy count extend index insert pop remove reverse sort ";
    case Kind::tuple:
      return " count index ";
    case Kind::range:
      return " count index start step stop ";
    case Kind::dict:
      return " clear copy fromkeys pop popitem setdefault update ";
    case Kind::view:
      return " isdisjoint mapping ";
    case Kind::generator:
      return " close gi_code gi_frame gi_running gi_suspended gi_yieldfrom send throw ";
    case Kind::function:  // A macro's, and those of the classes dict and cycler.
      return " arguments caller catch_kwargs catch_varargs explicit_caller name"
             " clear copy fromkeys get items keys pop popitem setdefault update values"
             " current next reset ";
    default:
      return "";
  }
}

bool is_listed(std::string_view list, std::string_view name) {
  for (std::size_t start = 1; start < list.size();) {
    const std::size_t end = list.find(' ', start);
    if (list.substr(start, end - start) == name) return true;
    start = end + 1;
  }
  return false;
}

}  // namespace

std::shared_ptr<List> dict_items(const Dict& dict) {
  auto items = List::make();
  for (const auto& [key, value] : dict)
    items->push(make_sequence(Kind::tuple, std::array{key, value}));
  return items;
}

std::optional<Value> find_method(const Value& subject, std::string_view name) {
  if (subject.is_markup() || name.starts_with("__") || is_listed(other_attributes(subject), name)) {
    unsupported("the attribute '" + std::string(name) + "' of this " + subject.type_name());
  }
  Builtin method = nullptr;
  if (subject.is(Kind::string)) method = find_builtin(kStringMethods, name);
  if (subject.is(Kind::dict)) method = find_builtin(kDictMethods, name);
  if (method == nullptr) return std::nullopt;
  return Value::function(
      [subject, method](const Arguments& arguments) { return method(subject, arguments); },
      subject.depth());
}

}  // namespace tokendraw::jinja
