#include <algorithm>
#include <cmath>
#include <ranges>
#include <string>
#include <utility>

#include "decode/named_logprobs.h"
#include "decode/token_mask.h"
#include "engine/active_request.h"
#include "engine/prefetched_guide.h"
#include "engine/proposer.h"
#include "engine/sequence_text.h"
#include "tokendraw/draft.h"
#include "tokendraw/error.h"

namespace tokendraw::engine {
namespace {

// A guide could not go on from a token that it forbids.
void check_may_force(TokenId token, const RowParams& row) {
  const auto bans = [token](const TokenEdit& edit) {
    return edit.token == token && std::isinf(edit.offset);
  };
  if ((row.edits.mask.empty() || decode::allows(row.edits.mask, token)) &&
      std::ranges::none_of(row.edits.tokens, bans)) {
    return;
  }
  throw InvalidRequest("forced_token_ids", "a guide or a ban rules out token " +
                                               std::to_string(token) + " at position " +
                                               std::to_string(row.position));
}

struct Sample {
  SequenceState state;
  SequenceText text;
  Proposer proposer;

  SequenceOutput pending_output;
  bool has_output = false;
  std::vector<TokenLogprob> top;  // Of the current draw, as is `named`.
  std::vector<TokenLogprob> named;
  double logprob = 0;  // The sum of those reported.
  double raw_logprob = 0;
  std::size_t accepted = 0;  // Of this step's draft.
  bool replays = false;      // That draft is of forced tokens, so it is not reported as one.

  // Under a guide: the positions of the draft, and the one after a token that has yet to be taken.
  std::vector<PrefetchedGuide> drafted;
  std::optional<PrefetchedGuide> next;
  // While it is late: its row of logits, and its draw if that is what waits for `next`.
  std::vector<float> late_row;
  std::optional<RowResult> late_draw;

  const PrefetchedGuide* guide() const { return PrefetchedGuide::of(state); }
  const PrefetchedGuide* answer_guide() const { return text.is_answering() ? guide() : nullptr; }
};

// A greedy or sampled request. It has one sequence during prefill, and then branches.
//
// A draft is checked one position at a time, by the same draw that would be made without it, so
// nothing ever has to be undone but the cache.
class SampledRequest : public ActiveRequest {
 public:
  using ActiveRequest::ActiveRequest;

  std::size_t width() const override { return prepared().width - ended_; }

  std::size_t max_draft_len(std::size_t sequence) const override {
    const SequenceState& state = samples_[sequence].state;
    if (samples_.size() < prepared().width || state.ending() != Ending::none) return 0;
    if (const auto* guide = samples_[sequence].guide(); guide && guide->queue().is_slow()) return 0;
    return *prepared().params.max_tokens - state.length() - 1;
  }

  Proposal propose(std::size_t sequence, std::size_t count) override {
    Sample& sample = samples_[sequence];
    if (const auto forced = forced_ahead(sample); !forced.empty()) {
      Proposal certain;
      for (const TokenId token : forced | std::views::take(count)) certain.add(token, 1);
      return certain;
    }
    return sample.proposer.propose(count, sample.answer_guide());
  }

  const SequenceState* state(std::size_t sequence) const override {
    return &samples_[sequence].state;
  }

  void prefetch_masks() override {
    for (std::size_t index = 0; index < samples_.size() && samples_[index].guide(); ++index) {
      Sample& sample = samples_[index];
      sample.drafted.clear();
      for (const TokenId token : sequences()[index].draft) {
        const PrefetchedGuide& last =
            sample.drafted.empty() ? *sample.guide() : sample.drafted.back();
        sample.drafted.push_back(last.after(token, GuideWork::draft));
      }
    }
  }

  bool can_resume() const override {
    return std::ranges::any_of(std::views::iota(std::size_t{0}, sequences().size()),
                               [this](std::size_t index) { return can_resume(index); });
  }

  void resume(const Pass& pass) override {
    for (std::size_t index = 0; index < sequences().size(); ++index) {
      if (!can_resume(index)) continue;
      sequences()[index].rejoin();
      sequences()[index].first_row = 0;
      Sample& sample = samples_[index];
      sample.accepted = 0;
      const std::vector<float> row = std::move(sample.late_row);
      Pass own = pass.over({.data = row.data(), .rows = 1, .vocab_size = row.size()});
      const std::optional<RowResult> drawn = sample.late_draw;
      take(index, drawn ? *drawn : draw_alone(index, next_row(index), own), own);
    }
  }

  void take(std::size_t index, const RowResult& result, Pass& pass) override {
    check(result.status);
    Sample& sample = samples_[index];
    ActiveSequence& sequence = sequences()[index];
    const TokenId token = result.token;
    if (!await_verdict(sample, token)) return sit_out(index, result, pass);
    add_to_output(index, result, pass);
    sequence.tokens.push_back(token);

    const bool was_drafted = sample.accepted < sequence.draft.size();
    const bool accepted = was_drafted && sequence.draft[sample.accepted] == token;
    const bool is_guess = was_drafted && !sample.replays;
    if (is_guess && sequence.draft_rate) sequence.draft_rate->record(accepted);
    if (prepared().trace_drafts) {
      sample.pending_output.draft_token_ids.push_back(is_guess ? sequence.draft[sample.accepted]
                                                               : -1);
    }
    if (accepted) ++sample.accepted;
    if (accepted && is_guess) {
      ++pending_output().usage.accepted_tokens;
      ++pass.stats.accepted_tokens;
    }
    const Ending ending = sample.state.accept(token);
    sample.next.reset();
    const std::string* stop = sample.text.push(
        token, ending, [&] { return sample.guide()->is_complete(); }, sample.pending_output);
    sample.proposer.follow(output(index), sample.text.is_answering());
    if (prepared().params.logprobs) {
      sample.pending_output.token_texts.push_back(sample.text.token_text());
    }
    if (!accepted) {
      sequence.kv.shorten(sequence.tokens.size() - 1);
      sample.drafted.clear();
    }
    if (stop || ending != Ending::none) {
      set_ending(sample.pending_output, ending, token, stop);
      retire(index);
    } else if (accepted) {
      request_draw(index, pass);
    } else if (const PrefetchedGuide* guide = sample.answer_guide()) {
      sample.proposer.prepare(*guide);
    }
  }

 private:
  // Most tokens are taken before the guide has seen them. One that may end the sequence, by a stop
  // string or by exhausting the grammar, waits for the guide's verdict. False if that is late.
  static bool await_verdict(Sample& sample, TokenId token) {
    const PrefetchedGuide* guide = sample.guide();
    if (!guide) return true;
    const Ending ending = sample.state.ending_after(token);
    if (ending == Ending::eos || ending == Ending::stop_token) return true;
    if (sample.text.needs_grammar()) sample.text.follow(*guide);
    if (!sample.state.can_exhaust_grammar() && !sample.text.asks_grammar(token)) return true;
    sample.next = guide->after(token, GuideWork::draw);
    return sample.next->await(GuideWork::draw);
  }

  // Keeps the sequence's row for resume(), and gives up the rest of its draft.
  void sit_out(std::size_t index, const std::optional<RowResult>& drawn, const Pass& pass) {
    Sample& sample = samples_[index];
    const std::span<const float> row = pass.row(row_of(index));
    sample.late_row.assign(row.begin(), row.end());
    sample.late_draw = drawn;
    sample.drafted.clear();
    ActiveSequence& sequence = sequences()[index];
    sequence.draft.clear();
    sequence.kv.shorten(sequence.tokens.size());
    sequence.sit_out();
  }

  bool can_resume(std::size_t index) const {
    const Sample& sample = samples_[index];
    return sequences()[index].is_late &&
           (sample.late_draw ? sample.next->is_ready() : sample.guide()->is_ready());
  }

  void begin(std::unique_ptr<Constraint> constraint) override {
    const PreparedRequest& prepared = this->prepared();
    samples_.push_back({.state = {prepared.params, prepared.text_prompt(), prepared.vocabulary,
                                  std::move(constraint)},
                        .text = SequenceText(prepared),
                        .proposer = Proposer(prepared)});
    samples_.front().top.resize(prepared.params.logprobs.value_or(0));
    samples_.front().named = decode::named_logprobs_of(prepared.params);
  }

  // The other sequences share the first one's cells and its row of logits.
  void branch() {
    samples_.reserve(prepared().width);
    sequences().reserve(prepared().width);
    const Sample& first = samples_.front();
    const ActiveSequence& sequence = sequences().front();
    for (std::size_t index = samples_.size(); index < prepared().width; ++index) {
      samples_.push_back({.state = first.state.fork(index),
                          .text = first.text,
                          .proposer = first.proposer,
                          .top = first.top,
                          .named = first.named});
      sequences().push_back({.tokens = sequence.tokens,
                             .kv = sequence.kv.fork(),
                             .first_row = sequence.first_row,
                             .rows = sequence.rows});
    }
  }

  void decode(Pass& pass) override {
    if (const PrefetchedGuide* guide = samples_.front().guide()) guide->queue().earn_step();
    if (sequences().front().rows > 0) {
      samples_.front().proposer.index_prompt();
      branch();
    }
    for (std::size_t index = 0; index < sequences().size(); ++index) {
      if (sequences()[index].rows == 0) continue;
      Sample& sample = samples_[index];
      sample.accepted = 0;
      sample.replays = !forced_ahead(sample).empty();
      const std::size_t guesses = sample.replays ? 0 : sequences()[index].draft.size();
      pending_output().usage.drafted_tokens += guesses;
      pass.stats.drafted_tokens += guesses;
      if (const Ending ending = sample.state.ending(); ending != Ending::none) {
        sample.text.finish(sample.pending_output);
        set_ending(sample.pending_output, ending, 0, nullptr);
        retire(index);
      } else {
        request_draw(index, pass);
      }
    }
  }

  std::size_t row_of(std::size_t index) {
    return sequences()[index].first_row + samples_[index].accepted;
  }

  std::span<const TokenId> output(std::size_t index) {
    return std::span(sequences()[index].tokens).subspan(prepared().prompt.size());
  }

  std::span<const TokenId> forced_ahead(const Sample& sample) const {
    const std::span<const TokenId> forced = prepared().forced_token_ids;
    return forced.empty() ? forced : forced.subspan(std::min(forced.size(), sample.state.length()));
  }

  bool picks_best() const { return prepared().width > prepared().returned(); }

  // The mode of the logprob that a draw reports, if one is needed.
  std::optional<LogprobsMode> mode() const {
    const SamplingParams& params = prepared().params;
    if (params.logprobs) return params.logprobs_mode.value_or(LogprobsMode::raw);
    return picks_best() ? std::optional(LogprobsMode::raw) : std::nullopt;
  }

  // The distribution that the caller drew this position's draft from, if it still applies. Only one
  // sequence may depend on the caller's draw, or they would not be independent.
  std::span<const float> draft_probs(std::size_t index) const {
    const Sample& sample = samples_[index];
    if (index > 0 || !sample.proposer.follows_callers_draft() || prepared().draft->probs.empty() ||
        !forced_ahead(sample).empty()) {
      return {};
    }
    const std::size_t size = prepared().vocabulary.size;
    return std::span(prepared().draft->probs).subspan(sample.state.length() * size, size);
  }

  RowParams next_row(std::size_t index) {
    Sample& sample = samples_[index];
    RowParams row = sample.state.next_row();
    row.logits_row = row_of(index);
    row.logprobs = mode();
    row.top_logprobs = sample.top;
    row.named_logprobs = sample.named;
    if (const auto forced = forced_ahead(sample); !forced.empty()) {
      check_may_force(forced.front(), row);
      row.forced_token = forced.front();
    }
    return row;
  }

  // Adds the sequence's next draw to the batch, or makes it here if it needs more than the kernel.
  void request_draw(std::size_t index, Pass& pass) {
    if (!await_mask(samples_[index].state, GuideWork::draw)) return sit_out(index, {}, pass);
    const RowParams row = next_row(index);
    if (prepared().logits_processors.empty() && draft_probs(index).empty()) {
      pass.draws.rows.push_back(row);
      pass.draws.owners.push_back({this, index});
    } else {
      take(index, draw_alone(index, row, pass), pass);
    }
  }

  RowResult draw_alone(std::size_t index, RowParams row, Pass& pass) {
    const auto draw = [&](const LogitsView& logits) {
      const Stopwatch watch(pass.stats.sampler_seconds);
      if (const std::span<const float> probs = draft_probs(index); !probs.empty()) {
        const TokenId draft = prepared().draft->tokens[samples_[index].state.length()];
        return verify_draft_token(pass.sampler, logits, row, draft, probs).result;
      }
      RowResult result;
      pass.sampler.sample(logits, {&row, 1}, {&result, 1});
      return result;
    };
    if (prepared().logits_processors.empty()) return draw(pass.logits);

    const std::span<const float> raw = pass.row(row_of(index));
    processed_.assign(raw.begin(), raw.end());
    for (const LogitsProcessor& processor : prepared().logits_processors) {
      processor(prepared().text_prompt(), output(index), processed_);
    }
    row.logits_row = 0;
    const LogitsView processed{.data = processed_.data(), .rows = 1, .vocab_size = raw.size()};
    if (row.logprobs != LogprobsMode::raw) return draw(processed);

    // Raw logprobs are of the model's own row, but the processed one says which tokens were kept.
    const std::span<TokenLogprob> top = std::exchange(row.top_logprobs, {});
    const std::span<TokenLogprob> named = std::exchange(row.named_logprobs, {});
    probs_.resize(top.empty() && named.empty() ? 0 : raw.size());
    row.probs = probs_;
    row.logprobs.reset();
    RowResult result = draw(processed);
    check(result.status);
    result = score_raw(index, result.token, top, named, pass);
    for (TokenLogprob& entry : top.first(result.top_count)) entry.kept = probs_[entry.token] > 0;
    for (TokenLogprob& entry : named) entry.kept = probs_[entry.token] > 0;
    return result;
  }

  RowResult score_raw(std::size_t index, TokenId token, std::span<TokenLogprob> top,
                      std::span<TokenLogprob> named, Pass& pass) {
    const RowParams row{.logits_row = row_of(index),
                        .forced_token = token,
                        .logprobs = LogprobsMode::raw,
                        .top_logprobs = top,
                        .named_logprobs = named};
    RowResult result;
    pass.sample(pass.logits, {&row, 1}, {&result, 1});
    check(result.status);
    return result;
  }

  void add_to_output(std::size_t index, const RowResult& result, Pass& pass) {
    Sample& sample = samples_[index];
    SequenceOutput& pending_output = sample.pending_output;
    sample.logprob += result.logprob;
    if (picks_best()) {
      sample.raw_logprob += mode() == LogprobsMode::raw
                                ? result.logprob
                                : score_raw(index, result.token, {}, {}, pass).logprob;
    }
    sample.has_output = true;
    pending_output.token_ids.push_back(result.token);
    if (prepared().params.logprobs) {
      const auto top = sample.top.begin();
      pending_output.logprobs.push_back(
          {result.token, result.logprob, result.rank, {top, top + result.top_count}});
      LogprobRecord& record = pending_output.logprobs.back();
      record.named_count = decode::append_named(record.top, sample.named);
    }
    if (prepared().params.return_generation_logits.value_or(false)) {
      const std::span<const float> row = pass.row(row_of(index));
      pending_output.generation_logits.insert(pending_output.generation_logits.end(), row.begin(),
                                              row.end());
    }
  }

  void close(Sample& sample) {
    if (mode()) sample.pending_output.cumulative_logprob = sample.logprob;
    sample.has_output = true;
    ++ended_;
  }

  void retire(std::size_t index) {
    close(samples_[index]);
    samples_[index].drafted.clear();
    ActiveSequence& sequence = sequences()[index];
    sequence.needs_row = false;
    sequence.kv.shorten(sequence.tokens.size());
    sequence.kv.end_here();
    // At most one of several answers is likely to be continued, and each would be parked apart.
    if (index > 0) sequence.kv.shorten(prepared().prompt.size());
    sequence.release_cache();
    if (width() == 0) finish();
  }

  void end_cancelled() override {
    sequences().front().kv = {};  // Sequences that never ran need no share of it.
    branch();
    for (std::size_t index = 0; index < samples_.size(); ++index) {
      if (!sequences()[index].needs_row && !sequences()[index].is_late) continue;
      Sample& sample = samples_[index];
      sample.text.finish(sample.pending_output);
      sample.pending_output.finish_reason = FinishReason::cancelled;
      close(sample);
    }
  }

  void gather(std::vector<SequenceOutput>& outputs) override {
    if (picks_best()) {
      if (width() > 0) return;  // Which sequences to return is known only at the end.
      std::ranges::stable_sort(samples_, std::greater(), &Sample::raw_logprob);
    }
    for (std::size_t index = 0; index < std::min(samples_.size(), prepared().returned()); ++index) {
      Sample& sample = samples_[index];
      if (sample.text.is_undecided() || !std::exchange(sample.has_output, false)) continue;
      sample.pending_output.index = index;
      outputs.push_back(std::exchange(sample.pending_output, {}));
    }
  }

  std::vector<Sample> samples_;
  std::size_t ended_ = 0;
  std::vector<float> processed_;
  std::vector<float> probs_;
};

}  // namespace

std::unique_ptr<ActiveRequest> make_sampled_request(PreparedRequest prepared) {
  return std::make_unique<SampledRequest>(std::move(prepared));
}

}  // namespace tokendraw::engine
