// What a template can call, by name: Jinja's filters, tests and globals, and Python's methods.
#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/arguments.h"

namespace tokendraw::jinja {

// Each is null for a name that we do not know.
Builtin find_filter(std::string_view name);
Builtin find_sequence_filter(std::string_view name);
Builtin find_test(std::string_view name);

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

// Nothing if Python's type has no such attribute.
std::optional<Value> find_method(const Value& subject, std::string_view name);

// The (key, value) tuples of a dict.
std::shared_ptr<List> dict_items(const Dict& dict);

// Adds the global functions. The namespaces that a template makes are kept in `name_spaces`.
void define_globals(Dict& globals, List& name_spaces);

}  // namespace tokendraw::jinja
