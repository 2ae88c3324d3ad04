#include <algorithm>
#include <utility>

#include "engine/active_request.h"
#include "engine/beam_reports.h"
#include "engine/prefetched_guide.h"

namespace tokendraw::engine {
namespace {

// A beam search. Sequence i is live beam i.
class BeamRequest : public ActiveRequest {
 public:
  using ActiveRequest::ActiveRequest;

  bool can_resume() const override {
    return is_late() && std::ranges::none_of(sequences(), &ActiveSequence::needs_row) &&
           std::ranges::all_of(awaited_, &PrefetchedGuide::is_ready);
  }

  void resume(const Pass& pass) override {
    if (step(pass, waiting_logits())) go_on();
  }

 private:
  void begin(std::unique_ptr<Constraint> constraint) override {
    const PreparedRequest& prepared = this->prepared();
    reports_.emplace(prepared, constraint.get());
    search_.emplace(prepared.params, prepared.text_prompt(), prepared.vocabulary,
                    std::move(constraint), reports_->hooks());
  }

  void decode(Pass& pass) override {
    if (search_->finished()) return go_on();
    if (const PrefetchedGuide* guide = guide_of(0)) guide->queue().earn_step();
    const std::optional<LogitsView> logits = gather_rows(pass);
    if (!logits) return;
    if (step(pass, *logits)) return go_on();
    gather_rows(pass, true);
    for (ActiveSequence& beam : sequences()) {
      if (beam.rows > 0) beam.sit_out();
    }
  }

  const PrefetchedGuide* guide_of(std::size_t beam) const {
    return PrefetchedGuide::of(search_->state_of(beam));
  }

  // False if the guide is late. The next call then goes on from where this one stopped.
  bool step(const Pass& pass, const LogitsView& logits) {
    if (!is_ranked_) {
      awaited_.clear();
      for (std::size_t beam = 0; beam < sequences().size() && guide_of(beam); ++beam) {
        awaited_.push_back(*guide_of(beam));
      }
      if (!await_guide()) return false;
      {
        const Stopwatch watch(pass.stats.sampler_seconds);
        check(search_->rank(pass.sampler, logits, rows_));
      }
      is_ranked_ = true;
      ask_about_candidates();
    }
    if (!await_guide()) return false;
    is_ranked_ = false;
    {
      const Stopwatch watch(pass.stats.sampler_seconds);
      check(search_->extend());
    }
    check(reports_->after_step(pass, logits, rows_, search_->live()));
    awaited_.clear();
    const std::span<const BeamNode> kept = search_->kept();
    if (prepared().trace_beams) pending_output().beam_steps.emplace_back(kept.begin(), kept.end());
    hypotheses_ended_ += std::ranges::count_if(kept, &BeamNode::finished);
    return true;
  }

  bool await_guide() const {
    return std::ranges::all_of(awaited_,
                               [](const auto& guide) { return guide.await(GuideWork::draw); });
  }

  // If the guide has a say in whether a candidate ends, the step needs the position after each.
  void ask_about_candidates() {
    if (!reports_->needs_grammar() && !search_->state_of(0).can_exhaust_grammar()) return;
    for (const BeamNode& candidate : search_->ranked()) {
      const Ending ending = search_->state_of(candidate.parent).ending_after(candidate.token);
      if (ending == Ending::eos || ending == Ending::stop_token) continue;
      awaited_.push_back(guide_of(candidate.parent)->after(candidate.token, GuideWork::draw));
    }
  }

  void go_on() {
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
  // With `must_copy`, the rows outlast the pass in any case.
  std::optional<LogitsView> gather_rows(const Pass& pass, bool must_copy = false) {
    std::vector<ActiveSequence>& beams = sequences();
    const bool in_one_pass = !must_copy && std::ranges::all_of(beams, &ActiveSequence::rows);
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
    return waiting_logits();
  }

  LogitsView waiting_logits() const {
    return {waiting_rows_.data(), sequences().size(), prepared().vocabulary.size};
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
    if (!BeamReports::can_send(prefix)) return;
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
  std::vector<PrefetchedGuide> awaited_;  // The positions that the step needs next.
  bool is_ranked_ = false;
  std::vector<std::size_t> sent_;  // Tokens, for each output that has begun.
  std::size_t hypotheses_ended_ = 0;
};

}  // namespace

std::unique_ptr<ActiveRequest> make_beam_request(PreparedRequest prepared) {
  return std::make_unique<BeamRequest>(std::move(prepared));
}

}  // namespace tokendraw::engine
