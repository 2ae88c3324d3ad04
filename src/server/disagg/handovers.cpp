#include "server/disagg/handovers.h"

#include <algorithm>

#include "server/service/call_limits.h"

namespace tokendraw::server::disagg {

std::size_t extra_body_bytes(const Service& service) {
  if (!is_on(service)) return 0;
  const ModelLimits& model = service.engine().limits();
  const std::size_t context = std::min(model.max_seq_len, model.cache_tokens);
  return service.engine().handover_seal()->max_bytes(context, {.logprobs = kMaxLogprobs}) +
         std::min(kMaxReplyLogits, context * model.vocab_size) * sizeof(float);
}

std::size_t max_handover_bytes(const Service& service, const Request& request) {
  const Engine& engine = service.engine();
  check_call_limits({&request, 1}, engine);
  return engine.handover_seal()->max_bytes(count_prompt_tokens(request, engine),
                                           PromptScoring::of(request.params));
}

HandoverPtr open_handover(const Service& service, std::string_view bytes) {
  Reservation reservation = service.memory().handovers.reserve(bytes.size());
  return guarded(service.engine().handover_seal()->open(bytes), std::move(reservation));
}

}  // namespace tokendraw::server::disagg
