// The table of options as flags, and the start of an engine, for the commands that run a model.
#pragma once

#include "options/table.h"

namespace tokendraw::cli {

// These write to `settings`, which must outlive them.
Option model_argument(EngineSettings& settings);
void add_engine_flags(Options& flags, EngineSettings& settings, bool for_server = false);

// The flag of that name, which must be there.
Option& flag_named(Options& flags, std::string_view name);

// A file or folder is served under its own name, so that clients do not see where it lies.
std::string default_model_name(const std::string& model);

// As start_engine(), with progress on stderr.
StartedEngine start_with_progress(EngineSettings settings);

}  // namespace tokendraw::cli
