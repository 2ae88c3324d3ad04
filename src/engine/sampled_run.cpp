#include <algorithm>
#include <utility>

#include "engine/guesser.h"
#include "engine/run.h"
#include "engine/transcript.h"
#include "tokendraw/draft.h"

namespace tokendraw::engine {
namespace {

struct Sequence {
  SequenceState state;
  Transcript transcript;
  Guesser guesser;

  SequenceOutput news;
  bool has_news = false;
  std::vector<TokenLogprob> top;  // Of the draw in hand.
  double logprob = 0;             // The sum of those reported.
  double raw_logprob = 0;
  std::size_t accepted = 0;  // Of this step's draft.
};

// A greedy or sampled request. Lane i is sequence i; until the prompt is read there is only one.
//
// A draft is checked one position at a time, by the same draw that would be made without it, so
// nothing ever has to be undone but the cache.
class SampledRun : public Run {
 public:
  using Run::Run;

  std::size_t width() const override { return job().width - ended_; }

  std::size_t draft_room(std::size_t lane) const override {
    const SequenceState& state = sequences_[lane].state;
    if (sequences_.size() < job().width || state.ending() != Ending::none) return 0;
    return *job().params.max_tokens - state.length() - 1;
  }

  Guess guess(std::size_t lane, std::size_t count) override {
    Sequence& sequence = sequences_[lane];
    return sequence.guesser.guess(count, sequence.state.constraint());
  }

  const SequenceState* state(std::size_t lane) const override { return &sequences_[lane].state; }

  void take(std::size_t index, const RowResult& result, Pass& pass) override {
    check(result.status);
    Sequence& sequence = sequences_[index];
    Lane& lane = lanes()[index];
    const TokenId token = result.token;
    report(index, result, pass);
    lane.tokens.push_back(token);
    sequence.guesser.follow(output(index));

    const bool was_drafted = sequence.accepted < lane.draft.size();
    const bool accepted = was_drafted && lane.draft[sequence.accepted] == token;
    if (was_drafted && lane.draft_rate) lane.draft_rate->record(accepted);
    if (accepted) {
      ++sequence.accepted;
      ++news().usage.accepted_tokens;
      ++pass.stats.accepted_tokens;
    }
    const Ending ending = sequence.state.accept(token);
    const std::string* stop =
        sequence.transcript.push(token, ending, sequence.state.constraint(), sequence.news.text);
    if (!accepted) lane.slot.shorten(lane.tokens.size() - 1);
    if (stop || ending != Ending::none) {
      set_ending(sequence.news, ending, token, stop);
      retire(index);
    } else if (accepted) {
      ask(index, pass);
    }
  }

 private:
  void begin(std::unique_ptr<Constraint> constraint) override {
    const Job& job = this->job();
    Transcript transcript(job);
    if (constraint) transcript.start(*constraint);
    sequences_.push_back({.state = {job.params, job.prompt, job.vocabulary, std::move(constraint)},
                          .transcript = transcript,
                          .guesser = Guesser(job)});
    sequences_.front().top.resize(job.params.logprobs.value_or(0));
  }

  // The other sequences share the first one's cells and its row of logits.
  void branch() {
    sequences_.reserve(job().width);
    lanes().reserve(job().width);
    const Sequence& first = sequences_.front();
    const Lane& lane = lanes().front();
    for (std::size_t index = sequences_.size(); index < job().width; ++index) {
      sequences_.push_back({.state = first.state.fork(index),
                            .transcript = first.transcript,
                            .guesser = first.guesser,
                            .top = first.top});
      lanes().push_back({.tokens = lane.tokens,
                         .slot = lane.slot.fork(),
                         .first_row = lane.first_row,
                         .rows = lane.rows});
    }
  }

  void decode(Pass& pass) override {
    if (lanes().front().rows > 0) {
      sequences_.front().guesser.index_prompt();
      branch();
    }
    for (std::size_t index = 0; index < lanes().size(); ++index) {
      if (lanes()[index].rows == 0) continue;
      Sequence& sequence = sequences_[index];
      sequence.accepted = 0;
      news().usage.drafted_tokens += lanes()[index].draft.size();
      pass.stats.drafted_tokens += lanes()[index].draft.size();
      if (const Ending ending = sequence.state.ending(); ending != Ending::none) {
        set_ending(sequence.news, ending, 0, nullptr);
        retire(index);
      } else {
        ask(index, pass);
      }
    }
  }

  std::size_t row_of(std::size_t index) {
    return lanes()[index].first_row + sequences_[index].accepted;
  }

  std::span<const TokenId> output(std::size_t index) {
    return std::span(lanes()[index].tokens).subspan(job().prompt.size());
  }

  bool picks_best() const { return job().width > job().returned(); }

  // The mode of the logprob that a draw reports, if one is needed.
  std::optional<LogprobsMode> mode() const {
    const SamplingParams& params = job().params;
    if (params.logprobs) return params.logprobs_mode.value_or(LogprobsMode::raw);
    return picks_best() ? std::optional(LogprobsMode::raw) : std::nullopt;
  }

  // The distribution that the caller drew this position's draft from, if it still applies. Only one
  // sequence may lean on the caller's draw, or they would not be independent.
  std::span<const float> draft_probs(std::size_t index) const {
    const Sequence& sequence = sequences_[index];
    if (index > 0 || !sequence.guesser.follows_callers_draft() || job().draft->probs.empty()) {
      return {};
    }
    const std::size_t size = job().vocabulary.size;
    return std::span(job().draft->probs).subspan(sequence.state.length() * size, size);
  }

  // Adds the lane's next draw to the batch, or makes it here if it needs more than the kernel.
  void ask(std::size_t index, Pass& pass) {
    Sequence& sequence = sequences_[index];
    RowParams row = sequence.state.next_row();
    row.logits_row = row_of(index);
    row.logprobs = mode();
    row.top_logprobs = sequence.top;
    if (job().logits_processors.empty() && draft_probs(index).empty()) {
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
        const TokenId draft = job().draft->tokens[sequences_[index].state.length()];
        return verify_draft_token(pass.sampler, logits, row, draft, probs).result;
      }
      RowResult result;
      pass.sampler.sample(logits, {&row, 1}, {&result, 1});
      return result;
    };
    if (job().logits_processors.empty()) return draw(pass.logits);

    const std::span<const float> raw = pass.row(row_of(index));
    processed_.assign(raw.begin(), raw.end());
    for (const LogitsProcessor& processor : job().logits_processors) {
      processor(job().prompt, output(index), processed_);
    }
    row.logits_row = 0;
    const LogitsView processed{.data = processed_.data(), .rows = 1, .vocab_size = raw.size()};
    if (row.logprobs != LogprobsMode::raw) return draw(processed);

    // Raw logprobs are of the model's own row, but the processed one says which tokens were kept.
    const std::span<TokenLogprob> top = std::exchange(row.top_logprobs, {});
    probs_.resize(top.empty() ? 0 : raw.size());
    row.probs = probs_;
    row.logprobs.reset();
    RowResult result = draw(processed);
    check(result.status);
    result = score_raw(index, result.token, top, pass);
    for (TokenLogprob& entry : top.first(result.top_count)) entry.kept = probs_[entry.token] > 0;
    return result;
  }

  RowResult score_raw(std::size_t index, TokenId token, std::span<TokenLogprob> top, Pass& pass) {
    const RowParams row{.logits_row = row_of(index),
                        .forced_token = token,
                        .logprobs = LogprobsMode::raw,
                        .top_logprobs = top};
    RowResult result;
    pass.sample(pass.logits, {&row, 1}, {&result, 1});
    check(result.status);
    return result;
  }

  void report(std::size_t index, const RowResult& result, Pass& pass) {
    Sequence& sequence = sequences_[index];
    SequenceOutput& news = sequence.news;
    sequence.logprob += result.logprob;
    if (picks_best()) {
      sequence.raw_logprob += mode() == LogprobsMode::raw
                                  ? result.logprob
                                  : score_raw(index, result.token, {}, pass).logprob;
    }
    sequence.has_news = true;
    news.token_ids.push_back(result.token);
    if (job().params.logprobs) {
      const auto top = sequence.top.begin();
      news.logprobs.push_back(
          {result.token, result.logprob, result.rank, {top, top + result.top_count}});
    }
    if (job().params.return_generation_logits.value_or(false)) {
      const std::span<const float> row = pass.row(row_of(index));
      news.generation_logits.insert(news.generation_logits.end(), row.begin(), row.end());
    }
  }

  void close(Sequence& sequence) {
    if (mode()) sequence.news.cumulative_logprob = sequence.logprob;
    sequence.has_news = true;
    ++ended_;
  }

  void retire(std::size_t index) {
    close(sequences_[index]);
    Lane& lane = lanes()[index];
    lane.needs_row = false;
    lane.slot.shorten(lane.tokens.size());
    lane.slot.end_here();
    // At most one of several answers is likely to be continued, and each would be parked apart.
    if (index > 0) lane.slot.shorten(job().prompt.size());
    lane.unseat();
    if (width() == 0) finish();
  }

  void end_early() override {
    lanes().front().slot = {};  // Sequences that never ran need no share of it.
    branch();
    for (std::size_t index = 0; index < sequences_.size(); ++index) {
      if (!lanes()[index].needs_row) continue;
      Sequence& sequence = sequences_[index];
      sequence.transcript.finish(sequence.news.text);
      sequence.news.finish_reason = FinishReason::cancelled;
      close(sequence);
    }
  }

  void gather(std::vector<SequenceOutput>& news) override {
    if (picks_best()) {
      if (width() > 0) return;  // Which sequences to return is known only at the end.
      std::ranges::stable_sort(sequences_, std::greater(), &Sequence::raw_logprob);
    }
    for (std::size_t index = 0; index < std::min(sequences_.size(), job().returned()); ++index) {
      Sequence& sequence = sequences_[index];
      if (!std::exchange(sequence.has_news, false)) continue;
      sequence.news.index = index;
      news.push_back(std::exchange(sequence.news, {}));
    }
  }

  std::vector<Sequence> sequences_;
  std::size_t ended_ = 0;
  std::vector<float> processed_;
  std::vector<float> probs_;
};

}  // namespace

std::unique_ptr<Run> make_sampled_run(Job job) {
  return std::make_unique<SampledRun>(std::move(job));
}

}  // namespace tokendraw::engine
