// The bodies of Triton's HTTP replies: infer, generate, metadata, config, statistics and errors.
#pragma once

#include <string>

#include "server/http/protocol.h"
#include "server/service/call_statistics.h"
#include "server/triton/http_request.h"

namespace tokendraw::server::triton {

HttpReply infer_reply(const InferBody& body, const InferResponse& response);

// One flat object, in which a tensor of one element is a bare value and any other a flat list.
std::string generate_text(const InferRequest& request, const InferResponse& response);

std::string metadata_text(const ModelSpec& model);
std::string config_text(const ModelSpec& model);
std::string statistics_text(const CallStatistics& statistics,
                            const std::vector<const ModelSpec*>& models);
std::string error_text(const ApiError& error);

}  // namespace tokendraw::server::triton
