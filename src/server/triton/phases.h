// Triton's side of disaggregated serving, in which the client carries the hand-over: a request may
// run only its context phase (prefill), or only its generation phase.
#pragma once

#include "server/disagg/handovers.h"
#include "server/triton/messages.h"

namespace tokendraw::server::triton {

// The largest hand-over that a reply's encoding can carry, and what to do about a larger one.
struct ReplyRoom {
  std::size_t bytes = SIZE_MAX;
  std::string_view advice;
};

// Protocol Buffers end at 2 GiB, and a request has more than its hand-over.
inline constexpr ReplyRoom kGrpcRoom{2000 << 20, "over gRPC; use HTTP"};

// A byte takes up to five characters of JSON, and the client must be able to send them back.
inline ReplyRoom json_room(const Service& service) {
  return {service.limits().max_body_bytes / 5, "as JSON; ask infer for it as binary data"};
}

// The models of the server's set, of which disaggregated_serving_bls needs the key.
std::vector<const ModelSpec*> served_models(const Service& service);

// As find_model(), among those that are served.
const ModelSpec& find_served_model(const Service& service, std::string_view name,
                                   std::string_view version = {});

// Throws an ApiError if this much of a body, none of it a hand-over, is past max_body_bytes.
void check_body_size(const Service& service, std::size_t bytes);

// A body's size less its hand-over, which has a budget of its own; checked as above.
std::size_t ordinary_body_bytes(const Service& service, const InferRequest& request,
                                std::size_t body_bytes, std::size_t binary_bytes);

// Makes `requests` run their phase alone. For a context phase, reserves room for its hand-over.
Reservation split_phases(const Service& service, const InferRequest& request, const ReplyRoom& room,
                         std::vector<Request>& requests);

// Adds a context phase's hand-over. As upstream, it is sent whichever outputs the client names.
void add_phase_output(const Engine& engine, const Output& output, InferResponse& response);

}  // namespace tokendraw::server::triton
