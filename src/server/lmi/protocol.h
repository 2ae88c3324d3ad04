// DJL Serving's Large Model Inference protocol, which is close to Text Generation Inference's:
// call.h reads a body, protocol.cpp submits it, and reply_writer.h answers.
#pragma once

#include "json/parse.h"
#include "server/http/protocol.h"
#include "server/lmi/options.h"
#include "server/service/service.h"

namespace tokendraw::server::lmi {

// DJL Serving's /invocations, /predictions and /ping. The service must outlive the protocol.
Protocol make_protocol(Service& service, const Options& options);

// Where each parameter of a body comes from, for explain().
std::vector<ParamSource> body_sources(const Service& service, const Options& options,
                                      const Json& body);

}  // namespace tokendraw::server::lmi
