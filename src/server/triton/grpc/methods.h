// The gRPC methods, from bytes to bytes. Protocol Buffers stay behind this header.
#pragma once

#include <string>
#include <string_view>

#include "server/http/protocol.h"
#include "server/service/service.h"
#include "server/triton/messages.h"

namespace tokendraw::server::triton {

struct Method {
  std::string_view path;
  std::string (*answer)(const Service&, std::string_view message);  // Null for the two that infer.
  Access access = Access::needs_key;
  bool is_stream = false;
};

const Method* find_method(std::string_view path);  // Null if there is none.

struct GrpcRequest : InferRequest {
  bool takes_empty_response = false;
  std::size_t counted_bytes = 0;  // As in HttpRequest.
};

// Fills `request` as it goes, so that an error can still name the request's id.
void read_infer_message(const Service& service, std::string_view message, GrpcRequest& request);

std::string unary_message(const InferRequest& request, const InferResponse& response);
std::string stream_message(const InferRequest& request, const InferResponse& response, bool is_last,
                           const ApiError* error = nullptr);

// The error's message in valid UTF-8, which a protobuf string must be, and short enough for a
// trailer.
std::string protobuf_text(const ApiError& error);

}  // namespace tokendraw::server::triton
