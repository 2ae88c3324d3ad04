// Starts a Triton request, for HTTP and gRPC alike.
#pragma once

#include "server/triton/phases.h"
#include "server/triton/responder.h"

namespace tokendraw::server::triton {

// A request that has been accepted. Without a group, `response` is the whole answer.
struct Inference {
  std::shared_ptr<RequestGroup> group;
  std::shared_ptr<Responder> responder;
  InferResponse response;
};

// What a transport can do for a request.
struct Caller {
  bool can_stream = false;
  const void* stream = nullptr;  // The gRPC stream, whose `stop` reaches only its own requests.
  ReplyRoom room;
};

// It tokenizes, so keep it off the network threads. What it throws goes through
// ApiError::from_current_exception().
Inference start_inference(Service& service, const InferRequest& request, Caller caller);

// Where each parameter of the request's first row comes from, for explain().
std::vector<ParamSource> param_sources(const Service& service, const InferRequest& request);

}  // namespace tokendraw::server::triton
