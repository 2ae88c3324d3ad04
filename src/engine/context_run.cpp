#include <utility>

#include "engine/handover.h"
#include "engine/run.h"

namespace tokendraw::engine {
namespace {

// A request that only reads its prompt, and hands it over.
class ContextRun : public Run {
 public:
  using Run::Run;

 private:
  void begin(std::unique_ptr<Constraint> /*constraint*/) override {}

  void decode(Pass& pass) override {
    Lane& lane = lanes().front();
    if (lane.rows == 0) return;
    lane.slot.shorten(job().prompt.size() - 1);
    news().handover = std::make_shared<Handover>(
        job().model_digest, job().prompt, news().usage.cached_prompt_tokens,
        PromptScoring::of(job().params), news().prompt_logprobs, news().context_logits,
        lane.slot.save());
    pass.stats.prompt_tokens_saved += lane.slot.length();
    news().outputs.push_back({.finish_reason = FinishReason::length});
    lane.unseat();
    finish();
  }

  void end_early() override {
    news().outputs.push_back({.finish_reason = FinishReason::cancelled});
  }
};

}  // namespace

std::unique_ptr<Run> make_context_run(Job job) {
  return std::make_unique<ContextRun>(std::move(job));
}

}  // namespace tokendraw::engine
