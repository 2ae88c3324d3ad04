// An Explanation as text, for `tokendraw explain` and a chat's /show.
#pragma once

#include <string>

#include "tokendraw/explain.h"

namespace tokendraw::cli {

// The strategy, then a line for each value, with the defaults last.
std::string explanation_table(Explanation explanation);

}  // namespace tokendraw::cli
