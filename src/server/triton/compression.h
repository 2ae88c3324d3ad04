// gzip and deflate for the bodies of Triton's HTTP requests and replies.
#pragma once

#include <string>
#include <string_view>

#include "server/http/protocol.h"

namespace tokendraw::server::triton {

// Undoes a Content-Encoding of gzip or deflate. Throws an ApiError as soon as the result passes
// `max_bytes`.
std::string unpack(std::string_view body, std::string_view encoding, std::size_t max_bytes);

// Compresses the reply, if this value of Accept-Encoding asks for it.
HttpReply pack(HttpReply reply, std::string_view accepted);

}  // namespace tokendraw::server::triton
