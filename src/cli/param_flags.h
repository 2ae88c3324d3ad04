// The sampling parameters, as flags.
#pragma once

#include <string>

#include "options/option.h"
#include "tokendraw/param_table.h"
#include "tokendraw/request.h"

namespace tokendraw::cli {

inline constexpr const char* kGuideGroup = "GUIDED DECODING";

// Adds a flag for each row of the table, and the short forms of guided_decoding. They write to
// `params`, which must outlive them.
void add_param_flags(Options& flags, SamplingParams& params);

// Token ids as 1,2,3, or a draft as JSON or @FILE.
Draft parse_draft_flag(const std::string& text);

}  // namespace tokendraw::cli
