#pragma once

#include <string>

#include "guide/schema/document.h"

namespace tokendraw::guide {

// A grammar whose every text is JSON that satisfies `schema`. Throws GuideError, with the keyword
// and its place under `path`.
std::string schema_to_ebnf(const Json& schema, const std::string& path);

}  // namespace tokendraw::guide
