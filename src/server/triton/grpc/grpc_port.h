#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "server/http/http_server.h"

namespace tokendraw::server::triton {

// Takes a port for Triton's gRPC protocol, at an address as a URL writes it; port 0 takes any that
// is free. Throws std::runtime_error, also if the program was built without gRPC. A message may be
// longer than the limits say by `handover_bytes`.
std::unique_ptr<SidePort> listen_for_grpc(const std::string& host, std::uint16_t port,
                                          const TransportLimits& limits,
                                          std::size_t handover_bytes);

}  // namespace tokendraw::server::triton
