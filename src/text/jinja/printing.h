// A template's values as text, HTML or JSON, written as Python would write them.
#pragma once

#include <optional>
#include <string>

#include "text/jinja/value.h"

namespace tokendraw::jinja {

// Python's str(), except that an undefined value gives nothing.
std::string to_text(const Value& value);

// The text of a value for HTML. A string marked safe stays as it is.
std::string escape_html(const Value& value);

struct TojsonOptions {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

// Python's json.dumps().
std::string to_json(const Value& value, const TojsonOptions& style);

}  // namespace tokendraw::jinja
