// Records from JSON: objects one after another, on a line each or indented, or an array's items.
#pragma once

#include "cli/batch/records.h"

namespace tokendraw::cli {

// Whether an object or an array of prompts comes next, rather than text such as "[INST] Hello".
bool starts_like_json(TextReader& text);

std::unique_ptr<RecordReader> json_records(TextReader& text);

}  // namespace tokendraw::cli
