// How a model writes the JSON of a tool's arguments.
#pragma once

#include <optional>
#include <string>

#include "guide/schema/document.h"

namespace tokendraw::guide {

// The default is any JSON.
struct JsonStyle {
  std::optional<std::string> spacing;  // If set, it follows each comma and colon, and that is all.
  bool is_object = false;              // Whatever else the schema allows.
  bool sorts_keys = false;             // Without regard to ASCII case, as Jinja's dictsort does.
  // If not empty, strings stand unescaped between two of these, keys have no quotes, and None is
  // null too.
  std::string quote;
  const Json* tags = nullptr;  // The outermost object is written as argument_tags.h says.
};

}  // namespace tokendraw::guide
