// The one declaration of every load, engine and guide option. From it follow the commands' flags,
// the YAML file's keys, the keywords of Python's LLM, Ray's settings and docs/reference/options.md.
#pragma once

#include "options/option.h"
#include "tokendraw/load.h"

namespace tokendraw {

// The rows read and write `settings`, which must outlive them. Its present values are their
// defaults. Only a server has a queue to bound, and peers to hand prompts to.
Options option_table(EngineSettings& settings, bool for_server = false);

// For options that were set in C++, and so met no row. Throws InvalidRequest.
void check_ranges(const EngineOptions& options);

}  // namespace tokendraw
