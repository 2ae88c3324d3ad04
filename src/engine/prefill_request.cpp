#include <stdexcept>
#include <utility>

#include "engine/active_request.h"
#include "engine/handover.h"

namespace tokendraw::engine {
namespace {

// A request that only prefills its prompt, and hands the KV state over.
class PrefillRequest : public ActiveRequest {
 public:
  using ActiveRequest::ActiveRequest;

 private:
  void begin(std::unique_ptr<Constraint> /*constraint*/) override {}

  std::size_t saved_length() const override { return prepared().prompt.size() - 1; }

  void decode(Pass& pass) override {
    ActiveSequence& sequence = sequences().front();
    if (sequence.rows == 0) return;
    sequence.kv.shorten(saved_length());
    if (sequence.kv.length() < saved_length()) {
      throw std::runtime_error("handover: the model cannot take its prompt's last token back");
    }
    pending_output().handover = std::make_shared<Handover>(
        prepared().model_digest, prepared().prompt, pending_output().usage.cached_prompt_tokens,
        PromptScoring::of(prepared().params), pending_output().prompt_logprobs,
        pending_output().context_logits, sequence.kv.save());
    pass.stats.prompt_tokens_saved += sequence.kv.length();
    pending_output().outputs.push_back({.finish_reason = FinishReason::length});
    sequence.release_cache();
    finish();
  }

  void end_cancelled() override {
    pending_output().outputs.push_back({.finish_reason = FinishReason::cancelled});
  }
};

}  // namespace

std::unique_ptr<ActiveRequest> make_prefill_request(PreparedRequest prepared) {
  return std::make_unique<PrefillRequest>(std::move(prepared));
}

}  // namespace tokendraw::engine
