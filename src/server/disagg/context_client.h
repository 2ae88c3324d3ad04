// The generating server's side of disaggregated serving.
#pragma once

#include "server/service/service.h"

namespace tokendraw::server::disagg {

// The base URL without its last slashes. Throws InvalidRequest, naming `field`, unless it is http
// or https with no user, query or fragment.
std::string checked_context_url(const char* field, const std::string& url);

// Has the server at `url` prefill every prompt that `service` gets. Call it before serving. Throws
// InvalidRequest for a bad URL, or if the engine has no handover_key.
void use_context_server(Service& service, const std::string& url);

}  // namespace tokendraw::server::disagg
