#pragma once

#include <optional>

#include "json/parse.h"
#include "tokendraw/params.h"

namespace tokendraw::server::openai {

// Nothing for null and for the type "text". Throws InvalidRequest.
std::optional<GuidedDecoding> read_response_format(const Json& format);

}  // namespace tokendraw::server::openai
