// A result as a line of JSON: in OpenAI's Batch format if the record was, and otherwise in ours.
#pragma once

#include "cli/batch/pending_result.h"

namespace tokendraw::cli {

std::string json_result(const Record& record, Result result);

}  // namespace tokendraw::cli
