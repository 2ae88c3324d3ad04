#include "text/jinja/access.h"

#include <algorithm>
#include <ranges>

#include "text/jinja/builtins.h"
#include "text/jinja/error.h"
#include "text/jinja/printing.h"
#include "text/jinja/text.h"

namespace tokendraw::jinja {
namespace {

struct Slice {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
};

Slice resolve_slice(std::int64_t size, const Value& start, const Value& stop, const Value& stride) {
  const std::int64_t step =
      stride.is(Kind::none) ? 1 : std::clamp(stride.as_integer(), -size - 1, size + 1);
  if (step == 0) throw Error("a slice's step cannot be zero");
  const std::int64_t low = step > 0 ? 0 : -1;
  const std::int64_t high = size + low;
  const auto bound = [&](const Value& value, std::int64_t fallback) {
    if (value.is(Kind::none)) return fallback;
    const std::int64_t index = value.as_integer();
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  const std::int64_t first = bound(start, step > 0 ? low : high);
  const std::int64_t span = bound(stop, step > 0 ? high : low) - first;
  return {first, std::max<std::int64_t>(0, (span + step - (step > 0 ? 1 : -1)) / step), step};
}

Value slice_string(const Value& value, Slice slice) {
  if (value.is_markup()) unsupported("indexing a safe string");
  std::string_view rest = value.as_string();
  spend(rest.size() / 16);
  const bool backwards = slice.step < 0;
  std::int64_t next = backwards ? slice.first + (slice.count - 1) * slice.step : slice.first;
  std::string text;
  for (std::int64_t index = 0; slice.count > 0; ++index) {
    const std::string_view character = take_character(rest);
    if (index != next) continue;
    // Reversed twice, a character's bytes end up in their own order.
    text += character;
    if (backwards) std::reverse(text.end() - std::ssize(character), text.end());
    next += std::abs(slice.step);
    --slice.count;
  }
  if (backwards) std::ranges::reverse(text);
  return Value::string(text);
}

}  // namespace

Value get_attribute(const Value& value, std::string_view name) {
  if (value.is(Kind::undefined)) value.expected("a value with attributes");
  if (value.is(Kind::loop)) return value.as_loop().attribute(name);
  if (const std::optional<Value> method = find_method(value, name)) return *method;
  const Value* found = nullptr;
  if (value.is(Kind::dict)) found = value.as_dict().find(name);
  // The sandbox hides attributes that look private.
  if (value.is(Kind::name_space) && !name.starts_with('_'))
    found = value.as_name_space().find(name);
  return found != nullptr ? *found : Value::undefined(name);
}

Value get_item(const Value& value, const Value& key) {
  if (value.is(Kind::undefined)) value.expected("a value with items");
  if (value.is(Kind::dict) && !key.is(Kind::list) && !key.is(Kind::dict)) {
    if (const Value* found = value.as_dict().find(key)) return *found;
  }
  if (key.is(Kind::string)) return get_attribute(value, key.as_string());
  if (!key.is_integral()) return {};
  if (value.is_indexed() || value.is(Kind::string)) {
    const auto size = static_cast<std::int64_t>(length(value));
    const std::int64_t index = key.as_integer() + (key.as_integer() < 0 ? size : 0);
    if (index >= 0 && index < size) {
      return value.is_indexed() ? value.as_list()[index] : slice_string(value, {index, 1});
    }
  }
  return Value::undefined("item " + to_text(key));
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is_indexed() && !value.is(Kind::string)) value.expected("a list or a string to slice");
  const Slice slice = resolve_slice(static_cast<std::int64_t>(length(value)), start, stop, step);
  if (value.is(Kind::string)) return slice_string(value, slice);
  const auto items = List::make();
  for (std::int64_t i = 0; i < slice.count; ++i) {
    items->push(value.as_list()[slice.first + i * slice.step]);
  }
  return Value::sequence(value.kind(), items);
}

Value iterate(const Value& value) {
  // Our generators are computed at once, so we cannot tell how much of one Python has left.
  if (value.is(Kind::generator) && std::exchange(value.as_list().consumed, true)) {
    unsupported("reading a generator twice (add '| list')");
  }
  if (value.has_items()) return value;
  if (value.is(Kind::dict)) return make_sequence(Kind::list, std::views::keys(value.as_dict()));
  const auto items = List::make();
  if (value.is(Kind::string)) {
    for (std::string_view rest = value.as_string(); !rest.empty();) {
      items->push(Value::string(take_character(rest)));
    }
  } else if (!value.is(Kind::undefined)) {
    value.expected("something to loop over");
  }
  return Value::sequence(Kind::list, items);
}

std::size_t length(const Value& value) {
  if (value.is(Kind::undefined)) return 0;
  if (value.is(Kind::string)) return text_length(value.as_string());
  if (value.is(Kind::dict)) return value.as_dict().size();
  if (!value.is_indexed() && !value.is(Kind::view)) value.expected("a value with a length");
  return value.as_list().size();
}

}  // namespace tokendraw::jinja
