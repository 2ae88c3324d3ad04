// The server. A call passes through three layers, and its output comes back through them:
//
//   http/, triton/grpc/     connections: bytes, time-outs, back-pressure
//   openai/, triton/, lmi/  protocols: a body becomes Requests, and Outputs a reply
//   service/                the API key, limits, the memory budget, metrics, and the engine
//
// disagg/ adds disaggregated serving to a Service.
#pragma once

#include "server/http/protocol.h"
#include "server/lmi/options.h"
#include "server/service/service.h"

namespace tokendraw::server {

// Everything on the HTTP port: each protocol, the health and metrics routes, and the playground.
std::vector<Protocol> make_protocols(Service& service, const lmi::Options& lmi_options = {});

}  // namespace tokendraw::server
