// OpenAI's `response_format`, which is a guide under another name.
#pragma once

#include <optional>

#include "json/parse.h"
#include "tokendraw/params.h"

namespace tokendraw {

// Nothing for null and for the type "text". `path` names it in an error. Throws InvalidRequest.
std::optional<GuidedDecoding> read_response_format(const Json& format,
                                                   const std::string& path = "response_format");

// Throws InvalidRequest if there is a guide, and `params` has one already.
void set_response_format(SamplingParams& params, std::optional<GuidedDecoding> guide,
                         const std::string& path = "response_format");

}  // namespace tokendraw
