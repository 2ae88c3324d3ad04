// What a record asks for. JSON goes through the server's reader, so its fields mean the same here.
#pragma once

#include <variant>

#include "cli/batch/columns.h"
#include "cli/batch/records.h"
#include "cli/request_maker.h"
#include "server/openai/call.h"

namespace tokendraw::cli {

// A Prompt takes the command line's defaults. A Call is a server's request body, and takes the
// server's.
using LineRequest = std::variant<Prompt, server::openai::Call>;

// Throws InvalidRequest.
LineRequest read_request(const Record& record, const PromptSource& source,
                         const PromptSettings& flags, const Engine& engine);

// What the result repeats of the record: a row's cells, or a request's keys that have no effect.
Json carried_columns(const Record& record);

// Whether a row's author may have meant this column as a setting, which it is not.
bool looks_like_setting(const std::string& column);

// The JSON Schema that a record asks for, or empty.
std::string schema_of(const Record& record);

}  // namespace tokendraw::cli
