// Python's ways into a value: attributes, items, slices and iteration.
#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace tokendraw::jinja {

// value.name prefers a method to an item, and value[key] an item to a method.
Value get_attribute(const Value& value, std::string_view name);
Value get_item(const Value& value, const Value& key);
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

// A value whose as_list() holds what a loop over this one would visit.
Value iterate(const Value& value);
std::size_t length(const Value& value);

// The text that `text_of` gives for each item of `iterable`, with `separator` between them.
Value join(const Value& iterable, std::string_view separator, const auto& text_of) {
  const Value items = iterate(iterable);
  std::string text;
  std::string_view before;
  for (const Value& item : items.as_list()) {
    append(text, std::exchange(before, separator));
    append(text, std::invoke(text_of, item));
  }
  return Value::string(text);
}

}  // namespace tokendraw::jinja
