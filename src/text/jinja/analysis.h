// What jinja2 does at compile time, between parsing a template and rendering it.
#pragma once

#include "text/jinja/syntax.h"

namespace tokendraw::jinja {

// Fills in each scope's locals, and rejects an unknown filter or test unless it is under a
// condition, where it fails only if it is reached.
void analyse(Block& program);

}  // namespace tokendraw::jinja
