// `generate --input`: each record of a file gets one result, in order and in flat memory.
//
//   TextReader -> RecordReader -> PendingResults -> json_result() or TableResults -> OutputFile
#pragma once

#include "cli/batch/batch_flags.h"

namespace tokendraw::cli {

// Refuses a bad input or output before the model loads. Returns the exit status, and stops early if
// interrupted().
int run_batch(const BatchSettings& settings, const Command& command, const PromptSettings& prompts,
              const EngineSettings& engine);

}  // namespace tokendraw::cli
