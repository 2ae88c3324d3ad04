// The subset of Jinja that chat templates use: see docs/guide/chat.md.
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
