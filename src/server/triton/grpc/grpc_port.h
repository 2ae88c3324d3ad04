// The gRPC listener, which runs beside the HTTP server. gRPC's types stay behind this header.
#pragma once

#include "server/http/http_server.h"

namespace tokendraw::server::triton {

// Takes a port for Triton's gRPC protocol, at an address as a URL writes it; port 0 takes any that
// is free. Throws std::runtime_error, also if the program was built without gRPC.
std::unique_ptr<SidePort> listen_for_grpc(const std::string& host, std::uint16_t port,
                                          const TransportLimits& limits);

}  // namespace tokendraw::server::triton
