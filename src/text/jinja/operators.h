// Jinja's arithmetic, concatenation and comparisons, by Python's rules.
#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace tokendraw::jinja {

// + - * / // % ** and ~.
Value apply_operator(std::string_view symbol, const Value& left, const Value& right);
Value negate(const Value& value);

// == != < <= > >=, "in" and "not in".
bool compare(std::string_view symbol, const Value& left, const Value& right);

}  // namespace tokendraw::jinja
