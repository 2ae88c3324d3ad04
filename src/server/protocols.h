#pragma once

#include <vector>

#include "server/http/protocol.h"
#include "server/lmi/options.h"
#include "server/service/service.h"

namespace tokendraw::server {

// Everything on the HTTP port: each protocol, the health and metrics routes, and the playground.
std::vector<Protocol> make_protocols(Service& service, const lmi::Options& lmi_options = {});

}  // namespace tokendraw::server
