// The filters on lists, dicts and other iterables.
#include <algorithm>
#include <numeric>
#include <ranges>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/text.h"

namespace tokendraw::jinja {
namespace {

// Follows a path such as "function.name" or "0.role". A path of none is the item itself.
Value follow(Value item, const Value& path, const Value& fallback = Value::none()) {
  const auto step = [&](const Value& key) {
    item = get_item(item, key);
    if (item.is(Kind::undefined) && !fallback.is(Kind::none)) item = fallback;
  };
  if (!path.is(Kind::string)) {
    if (!path.is(Kind::none)) step(path);
    return item;
  }
  for (std::string_view rest = path.as_string();;) {
    const std::string_view part = rest.substr(0, rest.find('.'));
    if (text_length(part) != part.size()) unsupported("an attribute path that is not ASCII");
    const bool is_index =
        !part.empty() && part.find_first_not_of("0123456789") == std::string::npos;
    step(is_index ? apply_filter("int", Value::string(part), {}) : Value::string(part));
    if (part.size() == rest.size()) return item;
    rest.remove_prefix(part.size() + 1);
  }
}

// What the ordering filters compare: one key for each item.
std::shared_ptr<List> keys_of(const List& items, const Value& case_sensitive, const Value& path) {
  auto keys = List::make();
  for (const Value& item : items) {
    const Value key = follow(item, path);
    const bool folds = key.is(Kind::string) && !case_sensitive.truthy();
    keys->push(folds ? Value::string(lower(key.as_string())) : key);
  }
  return keys;
}

Value sorted(const List& items, const List& keys, const Value& reverse) {
  const char* before = reverse.as_integer() != 0 ? ">" : "<";
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, [&](std::size_t a, std::size_t b) { return compare(before, keys[a], keys[b]); });
  const auto result = List::make();
  for (const std::size_t index : order) result->push(items[index]);
  return Value::sequence(Kind::list, result);
}

Value sort_filter(const Value& value, const Arguments& arguments) {
  const Value no = Value::boolean(false);
  const auto bound =
      arguments.bind({{"reverse", no}, {"case_sensitive", no}, {"attribute", Value::none()}});
  if (to_text(bound[2]).find(',') != std::string::npos)
    unsupported("sorting by several attributes");
  const Value items = iterate(value);
  return sorted(items.as_list(), *keys_of(items.as_list(), bound[1], bound[2]), bound[0]);
}

Value dictsort_filter(const Value& value, const Arguments& arguments) {
  const Value no = Value::boolean(false);
  const auto bound =
      arguments.bind({{"case_sensitive", no}, {"by", Value::string("key")}, {"reverse", no}});
  const std::string& by = bound[1].as_string();
  if (by != "key" && by != "value") throw Error("'dictsort' sorts by key or by value");
  const auto items = dict_items(value.as_dict());
  return sorted(*items, *keys_of(*items, bound[0], Value::integer(by == "key" ? 0 : 1)), bound[2]);
}

std::shared_ptr<List> keys_by_arguments(const Value& items, const Arguments& arguments) {
  const auto bound =
      arguments.bind({{"case_sensitive", Value::boolean(false)}, {"attribute", Value::none()}});
  return keys_of(items.as_list(), bound[0], bound[1]);
}

template <bool greatest>
Value extreme_filter(const Value& value, const Arguments& arguments) {
  const Value items = iterate(value);
  const auto keys = keys_by_arguments(items, arguments);
  if (keys->empty()) return {};
  std::size_t best = 0;
  for (std::size_t i = 1; i < keys->size(); ++i) {
    if (compare(greatest ? ">" : "<", (*keys)[i], (*keys)[best])) best = i;
  }
  return items.as_list()[best];
}

Value unique_filter(const Value& value, const Arguments& arguments) {
  const Value items = iterate(value);
  const auto keys = keys_by_arguments(items, arguments);
  const auto result = List::make();
  Dict seen;
  for (std::size_t i = 0; i < keys->size(); ++i) {
    seen.set((*keys)[i], {});
    if (seen.size() > result->size()) result->push(items.as_list()[i]);
  }
  return Value::sequence(Kind::generator, result);
}

Value length_filter(const Value& value) {
  return Value::integer(static_cast<std::int64_t>(length(value)));
}

Value list_filter(const Value& value) {
  return make_sequence(Kind::list, iterate(value).as_list());
}

template <bool last>
Value end_filter(const Value& value) {
  if (last && value.is(Kind::generator)) value.expected("a list");
  if (last && value.is(Kind::string)) return get_item(value, Value::integer(-1));
  const Value items = iterate(value);
  const List& list = items.as_list();
  return list.empty() ? Value() : list[last ? list.size() - 1 : 0];
}

Value reverse_filter(const Value& value) {
  if (value.is(Kind::string)) {
    return get_slice(value, Value::none(), Value::none(), Value::integer(-1));
  }
  // jinja2 falls back to a list only for what reversed() rejects.
  return make_sequence(value.is(Kind::generator) ? Kind::list : Kind::generator,
                       std::views::reverse(iterate(value).as_list()));
}

Value items_filter(const Value& value) {
  return Value::sequence(Kind::generator,
                         value.is(Kind::undefined) ? List::make() : dict_items(value.as_dict()));
}

Value join_filter(const Value& value, const Arguments& arguments) {
  const auto bound = arguments.bind({{"d", Value::string("")}, {"attribute", Value::none()}});
  return join(value, to_text(bound[0]),
              [&](const Value& item) { return to_text(follow(item, bound[1])); });
}

Value sum_filter(const Value& value, const Arguments& arguments) {
  const auto bound = arguments.bind({{"attribute", Value::none()}, {"start", Value::integer(0)}});
  const Value items = iterate(value);
  Value total = bound[1];
  if (total.is(Kind::string)) total.expected("a number or a list");
  for (const Value& item : items.as_list()) {
    total = apply_operator("+", total, follow(item, bound[0]));
    spend(1);
    // Python's rounding of this changes with its version.
    if (total.is(Kind::real)) unsupported("summing floats");
  }
  return total;
}

Value map_filter(const Value& value, const Arguments& arguments) {
  // A filter's name may be "map" again, and so on through all of the arguments.
  if (arguments.positional.size() > kMaxNesting) throw Error("too many arguments");
  const auto result = List::make();
  const Value items = iterate(value.truthy() ? value : Value());
  for (const Value& item : items.as_list()) {
    if (arguments.positional.empty()) {
      const auto bound = arguments.bind({"attribute", {"default", Value::none()}});
      result->push(follow(item, bound[0], bound[1]));
    } else {
      result->push(
          apply_filter(arguments.positional[0].as_string(), item, arguments.without_first(1)));
    }
  }
  return Value::sequence(Kind::generator, result);
}

template <bool keeps, bool by_attribute>
Value select_filter(const Value& value, const Arguments& arguments) {
  const auto result = List::make();
  if (!value.truthy()) return Value::sequence(Kind::generator, result);
  const Arguments test = arguments.without_first(by_attribute ? 1 : 0);
  const Value items = iterate(value);
  for (const Value& item : items.as_list()) {
    spend(1);
    const Value subject = by_attribute ? follow(item, arguments.positional[0]) : item;
    const bool passes = test.positional.empty() ? subject.truthy()
                                                : apply_test(test.positional[0].as_string(),
                                                             subject, test.without_first(1));
    if (passes == keeps) result->push(item);
  }
  return Value::sequence(Kind::generator, result);
}

constexpr NamedBuiltin kSequenceFilters[] = {
    {"count", no_arguments<length_filter>},
    {"dictsort", dictsort_filter},
    {"first", no_arguments<end_filter<false>>},
    {"items", no_arguments<items_filter>},
    {"join", join_filter},
    {"last", no_arguments<end_filter<true>>},
    {"length", no_arguments<length_filter>},
    {"list", no_arguments<list_filter>},
    {"map", map_filter},
    {"max", extreme_filter<true>},
    {"min", extreme_filter<false>},
    {"reject", select_filter<false, false>},
    {"rejectattr", select_filter<false, true>},
    {"reverse", no_arguments<reverse_filter>},
    {"select", select_filter<true, false>},
    {"selectattr", select_filter<true, true>},
    {"sort", sort_filter},
    {"sum", sum_filter},
    {"unique", unique_filter},
};

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_builtin(kSequenceFilters, name); }

}  // namespace tokendraw::jinja
