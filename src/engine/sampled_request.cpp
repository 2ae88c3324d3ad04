#include <algorithm>
#include <utility>

#include "decode/named_logprobs.h"
#include "engine/active_request.h"
#include "engine/proposer.h"
#include "engine/sequence_text.h"
#include "tokendraw/draft.h"

namespace tokendraw::engine {
namespace {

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
    return *prepared().params.max_tokens - state.length() - 1;
  }

  Proposal propose(std::size_t sequence, std::size_t count) override {
    Sample& sample = samples_[sequence];
    return sample.proposer.propose(count, sample.state.constraint());
  }

  const SequenceState* state(std::size_t sequence) const override {
    return &samples_[sequence].state;
  }

  void take(std::size_t index, const RowResult& result, Pass& pass) override {
    check(result.status);
    Sample& sample = samples_[index];
    ActiveSequence& sequence = sequences()[index];
    const TokenId token = result.token;
    add_to_output(index, result, pass);
    sequence.tokens.push_back(token);
    sample.proposer.follow(output(index));

    const bool was_drafted = sample.accepted < sequence.draft.size();
    const bool accepted = was_drafted && sequence.draft[sample.accepted] == token;
    if (was_drafted && sequence.draft_rate) sequence.draft_rate->record(accepted);
    if (accepted) {
      ++sample.accepted;
      ++pending_output().usage.accepted_tokens;
      ++pass.stats.accepted_tokens;
    }
    const Ending ending = sample.state.accept(token);
    const std::string* stop =
        sample.text.push(token, ending, sample.state.constraint(), sample.pending_output.text);
    if (prepared().params.logprobs) {
      sample.pending_output.token_texts.push_back(sample.text.token_text());
    }
    if (!accepted) sequence.kv.shorten(sequence.tokens.size() - 1);
    if (stop || ending != Ending::none) {
      set_ending(sample.pending_output, ending, token, stop);
      retire(index);
    } else if (accepted) {
      request_draw(index, pass);
    }
  }

 private:
  void begin(std::unique_ptr<Constraint> constraint) override {
    const PreparedRequest& prepared = this->prepared();
    SequenceText text(prepared);
    if (constraint) text.start(*constraint);
    samples_.push_back(
        {.state = {prepared.params, prepared.prompt, prepared.vocabulary, std::move(constraint)},
         .text = text,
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
    if (sequences().front().rows > 0) {
      samples_.front().proposer.index_prompt();
      branch();
    }
    for (std::size_t index = 0; index < sequences().size(); ++index) {
      if (sequences()[index].rows == 0) continue;
      Sample& sample = samples_[index];
      sample.accepted = 0;
      pending_output().usage.drafted_tokens += sequences()[index].draft.size();
      pass.stats.drafted_tokens += sequences()[index].draft.size();
      if (const Ending ending = sample.state.ending(); ending != Ending::none) {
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
    if (index > 0 || !sample.proposer.follows_callers_draft() || prepared().draft->probs.empty()) {
      return {};
    }
    const std::size_t size = prepared().vocabulary.size;
    return std::span(prepared().draft->probs).subspan(sample.state.length() * size, size);
  }

  // Adds the sequence's next draw to the batch, or makes it here if it needs more than the kernel.
  void request_draw(std::size_t index, Pass& pass) {
    Sample& sample = samples_[index];
    RowParams row = sample.state.next_row();
    row.logits_row = row_of(index);
    row.logprobs = mode();
    row.top_logprobs = sample.top;
    row.named_logprobs = sample.named;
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
      processor(prepared().prompt, output(index), processed_);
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
      if (!sequences()[index].needs_row) continue;
      Sample& sample = samples_[index];
      sample.text.finish(sample.pending_output.text);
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
      if (!std::exchange(sample.has_output, false)) continue;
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
