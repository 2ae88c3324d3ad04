#include "server/service/handovers.h"

#include <algorithm>

#include "server/service/api_error.h"

namespace tokendraw::server {
namespace {

std::shared_ptr<void> hold_or_refuse(const ByteBudget& budget, std::size_t bytes) {
  if (std::shared_ptr<void> hold = budget.hold(bytes)) return hold;
  throw ApiError(503, "the server is holding too many hand-overs; see --max-handover-bytes");
}

}  // namespace

Handovers::Handovers(const Engine& engine, const TransportLimits& limits)
    : seal_(engine.handover_seal()),
      held_(limits.max_handover_bytes),
      uploads_(limits.max_handover_bytes) {
  if (!seal_) return;
  const ModelLimits& model = engine.limits();
  const std::size_t context = std::min(model.max_seq_len, model.cache_tokens);
  max_bytes_ = seal_->max_bytes(context, {.logprobs = kMaxLogprobs}) +
               std::min(kMaxReplyLogits, context * model.vocab_size) * sizeof(float);
}

std::shared_ptr<void> Handovers::hold(std::size_t bytes) const {
  return hold_or_refuse(held_, bytes);
}

std::shared_ptr<void> Handovers::hold_upload(std::size_t bytes) const {
  return hold_or_refuse(uploads_, bytes);
}

HandoverPtr Handovers::open(std::string_view bytes) const {
  std::shared_ptr<void> held = hold(bytes.size());
  return with_hold(seal_->open(bytes), std::move(held));
}

}  // namespace tokendraw::server
