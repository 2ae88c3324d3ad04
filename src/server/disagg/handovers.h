// Disaggregated serving: one server prefills a prompt, and another generates from its KV cache,
// which travels between them as a sealed hand-over. Either the client carries it (see
// triton/phases.h), or the generating server fetches it (see context_client.h):
//
//   client --- prompt ---> context server          client --- prompt ---> generating server
//          <-- hand-over -                                                  prompt |  ^ hand-over
//          --- both -----> generating server                                       v  |
//                                                                            context server
#pragma once

#include "server/service/service.h"

namespace tokendraw::server::disagg {

inline constexpr std::string_view kOff =
    "disaggregated serving is off; start the server with TOKENDRAW_HANDOVER_KEY set";

inline bool is_on(const Service& service) { return service.engine().handover_seal() != nullptr; }

// How far a hand-over may take a body past max_body_bytes: enough for the longest prompt, with all
// the scores that a call may ask for. 0 unless is_on().
std::size_t extra_body_bytes(const Service& service);

// The rest needs is_on().

// The most that this request's hand-over could take. Throws InvalidRequest.
std::size_t max_handover_bytes(const Service& service, const Request& request);

// Checks a client's hand-over, and counts it against the budget until the engine has loaded it.
HandoverPtr open_handover(const Service& service, std::string_view bytes);

// A pointer to the same hand-over, which keeps `guard` for as long as it lives.
template <typename Guard>
HandoverPtr guarded(HandoverPtr handover, Guard guard) {
  const auto both =
      std::make_shared<std::pair<Guard, HandoverPtr>>(std::move(guard), std::move(handover));
  return {both, both->second.get()};
}

}  // namespace tokendraw::server::disagg
