#include <stdexcept>

#include "server/triton/grpc/grpc_port.h"

namespace tokendraw::server::triton {

std::unique_ptr<SidePort> listen_for_grpc(const std::string&, std::uint16_t,
                                          const TransportLimits&) {
  throw std::runtime_error("--grpc-port: this program was built without TOKENDRAW_GRPC");
}

}  // namespace tokendraw::server::triton
