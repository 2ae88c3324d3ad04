// An interpreter for the subset of Jinja that chat templates use. It renders what jinja2 does under
// transformers' settings, and throws Error where it cannot promise the same text.
//
//   source --lexer--> tokens --parser--> Block --analysis--> Block with scopes --renderer--> text
//
// The renderer runs statements, and the evaluator computes expressions over the Python values of
// value.h. builtins.h has the filters, tests and methods; budget.h bounds all of it.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "text/jinja/error.h"
#include "text/jinja/syntax.h"

namespace tokendraw::jinja {

// Throws Error, with the line.
Block parse(std::string_view source);

// Call it under a Budget; threads may share a program. Throws Raised, or Error with the line.
// Reading a name in `unavailable` that nothing has defined is an error.
std::string render(const Block& program, const Dict& variables,
                   std::span<const std::string_view> unavailable = {});

}  // namespace tokendraw::jinja
