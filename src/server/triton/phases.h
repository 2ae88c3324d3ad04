#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "server/service/service.h"
#include "server/triton/messages.h"

// Disaggregated serving: a request that only reads its prompt, or only generates.
namespace tokendraw::server::triton {

// The largest hand-over that a reply's encoding can carry, and what to do about a larger one.
struct ReplyRoom {
  std::size_t bytes = SIZE_MAX;
  std::string_view advice;
};

// All of models(), but disaggregated_serving_bls needs the key.
std::span<const ModelSpec> served_models(const Service& service);

// As find_model(), among those that are served.
const ModelSpec& find_served_model(const Service& service, std::string_view name,
                                   std::string_view version = {});

// The size of the request's hand-over, which alone may take a body past max_body_bytes.
std::size_t handover_bytes(const InferRequest& request);

// Throws a ApiError if the rest of a body is past that limit.
void check_body_size(const Service& service, std::size_t bytes_but_handover);

// Makes `requests` do their phase alone. For a context phase, returns the room of its hand-over.
std::shared_ptr<void> split_phases(const Service& service, const InferRequest& request,
                                   const ReplyRoom& room, std::vector<Request>& requests);

}  // namespace tokendraw::server::triton
