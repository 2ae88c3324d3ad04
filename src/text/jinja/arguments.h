// The arguments of a call, and the tables of built-in functions that take them.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/value.h"

namespace tokendraw::jinja {

struct Parameter {
  // NOLINTNEXTLINE(google-explicit-constructor): a bare name is a required parameter.
  Parameter(const char* name) : name(name), required(true) {}
  Parameter(const char* name, Value fallback) : name(name), fallback(std::move(fallback)) {}

  std::string_view name;  // Empty if it can be given only by position.
  Value fallback;
  bool required = false;
};

struct Arguments {
  std::vector<Value> positional;
  std::vector<std::pair<std::string, Value>> named;

  // One value for each parameter, matched as Python matches them.
  std::vector<Value> bind(std::initializer_list<Parameter> parameters) const;
  Arguments without_first(std::size_t count) const;
  bool has_markup() const;
};

// A filter, a test or a method: each has a subject and arguments.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

// Makes a Builtin of a function that takes only the subject.
template <Value (*function)(const Value&)>
Value no_arguments(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return function(subject);
}

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

template <typename Table>
Builtin find_builtin(const Table& table, std::string_view name) {
  for (const NamedBuiltin& entry : table) {
    if (entry.name == name) return entry.function;
  }
  return nullptr;
}

}  // namespace tokendraw::jinja
