#pragma once

#include "json/parse.h"
#include "server/http/protocol.h"
#include "server/service/service.h"

namespace tokendraw::server::triton {

// /v2/..., which is KServe's protocol with Triton's extensions. The service must outlive the
// protocol.
Protocol make_protocol(Service& service);

// Where each parameter of a generate or infer body comes from, for explain(). An empty model is
// `ensemble`.
std::vector<ParamSource> body_sources(const Service& service, std::string_view model,
                                      const Json& body);

}  // namespace tokendraw::server::triton
