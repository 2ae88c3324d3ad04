// Triton's protocol, which is KServe's with extensions. HTTP (here) and gRPC (grpc/) differ only in
// their first and last steps:
//
//   bytes                  -> InferRequest, of tensors   http_request.h, grpc/methods.h
//   InferRequest           -> Fields, for each row       messages.h, by the tables of models.h
//   Fields                 -> the engine's Request       translate.h
//   the engine's Output    -> InferResponse, of tensors  responder.h
//   InferResponse          -> bytes                      http_reply.h, grpc/methods.h
//
// "Upstream" in this folder is Triton's TensorRT-LLM backend, whose clients must work unchanged.
#pragma once

#include "json/parse.h"
#include "server/http/protocol.h"
#include "server/service/service.h"

namespace tokendraw::server::triton {

// The routes under /v2. The service must outlive them.
Protocol make_protocol(Service& service);

// Where each parameter of a generate or infer body comes from, for explain(). An empty model is
// `ensemble`.
std::vector<ParamSource> body_sources(const Service& service, std::string_view model,
                                      const Json& body);

}  // namespace tokendraw::server::triton
