#include <algorithm>
#include <utility>

#include "engine/active_request.h"
#include "engine/beam_reports.h"

namespace tokendraw::engine {
namespace {

// A beam search. Sequence i is live beam i.
class BeamRequest : public ActiveRequest {
 public:
  using ActiveRequest::ActiveRequest;

 private:
  void begin(std::unique_ptr<Constraint> constraint) override {
    const PreparedRequest& prepared = this->prepared();
    reports_.emplace(prepared, constraint.get());
    search_.emplace(prepared.params, prepared.prompt, prepared.vocabulary, std::move(constraint),
                    reports_->hooks());
  }

  void decode(Pass& pass) override {
    if (!search_->finished()) {
      const std::optional<LogitsView> logits = gather_rows(pass);
      if (!logits) return;
      {
        const Stopwatch watch(pass.stats.sampler_seconds);
        check(search_->step(pass.sampler, *logits, rows_));
      }
      check(reports_->after_step(pass, *logits, rows_, search_->live()));
      const std::span<const BeamNode> kept = search_->kept();
      if (prepared().trace_beams)
        pending_output().beam_steps.emplace_back(kept.begin(), kept.end());
      hypotheses_ended_ += std::ranges::count_if(kept, &BeamNode::finished);
    }
    if (search_->finished()) {
      send_results(false);
      sequences().front().release_cache();  // One is enough to keep the prompt.
      finish();
    } else {
      follow_beams();
      send_shared_prefix();
    }
  }

  // A row for every beam, placed by rows_. Beams that do not fit in one pass wait for the others.
  std::optional<LogitsView> gather_rows(const Pass& pass) {
    std::vector<ActiveSequence>& beams = sequences();
    const bool in_one_pass = std::ranges::all_of(beams, &ActiveSequence::rows);
    const std::size_t size = pass.logits.vocab_size;
    waiting_rows_.resize(in_one_pass ? 0 : beams.size() * size);
    rows_.resize(beams.size());
    for (std::size_t beam = 0; beam < beams.size(); ++beam) {
      ActiveSequence& sequence = beams[beam];
      rows_[beam] = in_one_pass ? sequence.first_row : beam;
      if (in_one_pass || sequence.rows == 0) continue;
      std::ranges::copy(pass.row(sequence.first_row), waiting_rows_.begin() + beam * size);
      sequence.needs_row = false;
    }
    if (in_one_pass) return pass.logits;
    if (std::ranges::any_of(beams, &ActiveSequence::needs_row)) return std::nullopt;
    return LogitsView{.data = waiting_rows_.data(), .rows = beams.size(), .vocab_size = size};
  }

  // A parent's last child takes over its KV sequence, and the others share its cells.
  void follow_beams() {
    std::vector<ActiveSequence> parents = std::exchange(sequences(), {});
    std::vector<std::size_t> children(parents.size());
    for (const BeamNode& beam : search_->live()) ++children[beam.parent];
    for (std::size_t parent = 0; parent < parents.size(); ++parent) {
      if (children[parent] == 0) parents[parent].kv = {};
    }
    for (const BeamNode& beam : search_->live()) {
      ActiveSequence& parent = parents[beam.parent];
      if (--children[beam.parent] == 0) {
        sequences().push_back({.tokens = std::move(parent.tokens), .kv = std::move(parent.kv)});
      } else {
        sequences().push_back({.tokens = parent.tokens, .kv = parent.kv.fork()});
      }
      sequences().back().tokens.push_back(beam.token);
    }
  }

  SequenceOutput& send(std::size_t index, std::span<const BeamToken> tokens) {
    if (index == sent_.size()) sent_.push_back(0);
    SequenceOutput& output = pending_output().outputs.emplace_back();
    output.index = index;
    reports_->append(tokens.subspan(std::exchange(sent_[index], tokens.size())), output);
    return output;
  }

  // Streams what all beams agree on. A grammar may allow fewer than n texts, so an output begins
  // only when there is a hypothesis for it.
  void send_shared_prefix() {
    const std::span<const BeamToken> prefix = search_->shared_prefix();
    const std::size_t count =
        std::min(prepared().returned(), sequences().size() + hypotheses_ended_);
    for (std::size_t index = 0; index < count; ++index) {
      if (prefix.size() > (index < sent_.size() ? sent_[index] : 0)) send(index, prefix);
    }
  }

  // If beams died out after an output began, it repeats the last hypothesis.
  void send_results(bool cancelled) {
    const std::vector<Hypothesis> results = search_->results(cancelled);
    const std::size_t count = cancelled || prepared().params.max_tokens == 0
                                  ? prepared().returned()
                                  : std::max(results.size(), sent_.size());
    for (std::size_t index = 0; index < count; ++index) {
      const Hypothesis& hypothesis = results.at(std::min(index, results.size() - 1));
      reports_->end(hypothesis, send(index, hypothesis.tokens));
    }
  }

  void end_cancelled() override {
    send_results(true);
    // Even a hypothesis that had ended is only the best so far.
    for (SequenceOutput& output : pending_output().outputs) {
      output.finish_reason = FinishReason::cancelled;
      output.stop_reason = {};
    }
  }

  std::optional<BeamReports> reports_;
  std::optional<BeamSearch> search_;
  std::vector<std::size_t> rows_;
  std::vector<float> waiting_rows_;
  std::vector<std::size_t> sent_;  // Tokens, for each output that has begun.
  std::size_t hypotheses_ended_ = 0;
};

}  // namespace

std::unique_ptr<ActiveRequest> make_beam_request(PreparedRequest prepared) {
  return std::make_unique<BeamRequest>(std::move(prepared));
}

}  // namespace tokendraw::engine
