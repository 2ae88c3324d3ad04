#include "engine/speculator.h"

#include <algorithm>
#include <cmath>

namespace tokendraw::engine {
namespace {

// Chances and prices are estimates, so drafts must promise this gain.
constexpr double kLeastGain = 1.04;

// Optimistic, so that a draft model is tried. Measurements replace them, and slowly wear off.
constexpr double kModelAcceptancePrior = 0.75;
constexpr double kModelCostPrior = 0.2;
constexpr double kModelCostLearning = 0.3;
constexpr double kModelCostForgetting = 0.001;

// An answer is expected to go on for as long again as it has, and at least for this.
constexpr std::size_t kLeastHorizon = 64;

bool takes_drafts_back(const ModelLimits& limits) {
  return !limits.is_recurrent || limits.has_checkpoints;
}

// A tokenizer or a grammar that fails here only costs a draft.
Proposal propose_or_nothing(ActiveRequest& request, std::size_t sequence, std::size_t count) {
  try {
    return request.propose(sequence, count);
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace

Speculator::Speculator(const ModelLimits& limits, const EngineOptions& options, EngineStats& stats)
    : limits_(limits), options_(options), stats_(stats), model_cost_(kModelCostPrior) {
  if (options.draft_model && takes_drafts_back(options.draft_model->limits())) {
    model_.emplace(options);
  }
}

void Speculator::draft(std::span<ActiveRequest* const> requests, std::size_t spare_tokens,
                       Sampler& sampler) {
  find_candidates(requests);
  const Yield yield = take_proposals(spare_tokens);
  model_work_ = 0;
  if (model_) {
    std::erase_if(candidates_,
                  [](const Candidate& candidate) { return !candidate.sequence().draft.empty(); });
    spare_tokens -= yield.size - drawing_;
    ask_model(model_depth(yield, spare_tokens), spare_tokens, sampler);
  }
  if (!limits_.is_recurrent) return;
  for (ActiveRequest* request : requests) {
    for (ActiveSequence& sequence : request->sequences()) {
      if (!sequence.draft.empty()) sequence.kv.mark(sequence.kv.length());
    }
  }
}

void Speculator::find_candidates(std::span<ActiveRequest* const> requests) {
  candidates_.clear();
  has_prefill_ = false;
  drawing_ = 0;
  for (ActiveRequest* request : requests) {
    for (std::size_t index = 0; index < request->sequences().size(); ++index) {
      ActiveSequence& sequence = request->sequences()[index];
      sequence.draft_rate = nullptr;
      has_prefill_ |= sequence.scheduled_tokens > 1;
      if (sequence.scheduled_tokens == 0 || sequence.scheduled_tokens < sequence.uncomputed())
        continue;
      ++drawing_;
      // Tokens that are run again must not be taken back again.
      if (!takes_drafts_back(limits_) || (limits_.is_recurrent && sequence.scheduled_tokens > 1))
        continue;
      // A draft would delay the first token.
      if (sequence.tokens.size() == request->prepared().prompt.size() && !options_.fixed_draft_len)
        continue;
      const std::size_t room = std::min(options_.max_draft_len, request->max_draft_len(index));
      if (room > 0)
        candidates_.push_back({request, index, room, propose_or_nothing(*request, index, room)});
    }
  }
}

// The time of a step, as a multiple of one token's.
double Speculator::price(const Yield& yield) const {
  const double cost = costs_.cost(yield.size);
  if (!limits_.is_recurrent || yield.drafts == 0) return cost;
  const double token_cost =
      (cost - costs_.cost(drawing_)) / static_cast<double>(yield.size - drawing_);
  // Recurrent layers run sequences together only as far as they have equal numbers of tokens.
  const std::size_t more_passes = drawing_ > 1 ? yield.drafts : 0;
  return cost + yield.undone * token_cost + static_cast<double>(more_passes);
}

// Takes the proposed tokens of all sequences, the likeliest first, as far as that pays best.
Speculator::Yield Speculator::take_proposals(std::size_t spare_tokens) {
  std::vector<std::pair<double, Candidate*>> offers;
  for (Candidate& candidate : candidates_) {
    for (const double chance : candidate.proposal.chances) offers.emplace_back(chance, &candidate);
  }
  std::ranges::stable_sort(offers, std::greater(), [](const auto& offer) { return offer.first; });
  offers.resize(std::min(offers.size(), spare_tokens));

  Yield yield{drawing_, static_cast<double>(drawing_)};
  Yield best = yield;
  double best_rate = kLeastGain * yield.tokens / price(yield);
  for (const auto& [chance, candidate] : offers) {
    const std::size_t before = candidate->offered++;
    ++yield.size;
    yield.tokens += chance;
    yield.drafts += before == 0 ? 1 : 0;
    // If this is the first wrong token, those before it and the sequence's own last are undone.
    const double reached = before == 0 ? 1 : candidate->proposal.chances[before - 1];
    yield.undone += (reached - chance) * static_cast<double>(before + 1);
    const double rate = yield.tokens / price(yield);
    if (rate <= best_rate && !options_.fixed_draft_len) continue;
    best = yield;
    best_rate = rate;
  }
  for (const auto& [chance, candidate] : std::span(offers).first(best.size - drawing_)) {
    std::vector<TokenId>& draft = candidate->sequence().draft;
    draft.push_back(candidate->proposal.tokens[draft.size()]);
  }
  return best;
}

// How many tokens the draft model should add to each sequence that has no draft.
std::size_t Speculator::model_depth(const Yield& yield, std::size_t spare_tokens) const {
  if (options_.fixed_draft_len) return options_.max_draft_len;
  if (candidates_.empty()) return 0;
  const double hit = model_rate_.chance(kModelAcceptancePrior);
  const std::size_t sequences = candidates_.size();
  const double plain_rate = yield.tokens / price(yield);

  // The draft model's prefill is paid for once, so it is spread over the tokens that are yet to
  // come.
  const auto best_depth = [&](double catching_up) {
    std::size_t best = 0;
    double best_rate = kLeastGain * plain_rate;
    Yield deeper = yield;
    deeper.drafts += sequences;
    for (std::size_t depth = 1; depth <= std::min(options_.max_draft_len, spare_tokens / sequences);
         ++depth) {
      const double reached = static_cast<double>(sequences) * std::pow(hit, depth - 1);
      deeper.size += sequences;
      deeper.tokens += reached * hit;
      deeper.undone += reached * (1 - hit) * static_cast<double>(depth);
      const double drafting = static_cast<double>(depth) * model_cost_ * costs_.cost(sequences);
      const double rate = deeper.tokens / (price(deeper) + drafting + catching_up * deeper.tokens);
      if (rate <= best_rate) continue;
      best = depth;
      best_rate = rate;
    }
    return best;
  };
  if (best_depth(0) == 0) return 0;
  std::size_t backlog = 0;
  std::size_t horizon = 0;
  for (const Candidate& candidate : candidates_) {
    backlog += model_->backlog(*candidate.request, candidate.sequence());
    const std::size_t written = candidate.request->state(candidate.index)->length();
    horizon += std::min(candidate.request->max_draft_len(candidate.index),
                        std::max(kLeastHorizon, written));
  }
  return best_depth(model_cost_ * (costs_.cost(backlog) - costs_.cost(sequences)) /
                    static_cast<double>(horizon));
}

void Speculator::ask_model(std::size_t depth, std::size_t spare_tokens, Sampler& sampler) {
  if (depth == 0) {
    model_rate_.fade();
    model_cost_ += kModelCostForgetting * (kModelCostPrior - model_cost_);
    return;
  }
  for (const Candidate& candidate : candidates_) {
    const std::size_t count = std::min({depth, candidate.room, spare_tokens});
    if (count == 0) continue;
    model_->ask(*candidate.request, candidate.index, count);
    candidate.sequence().draft_rate = &model_rate_;
    spare_tokens -= count;
  }
  model_seconds_ = 0;
  const Stopwatch watch(model_seconds_);
  for (const std::size_t size : model_->draft(sampler, stats_)) model_work_ += costs_.cost(size);
}

void Speculator::observe(std::size_t tokens, double seconds) {
  if (has_prefill_) return costs_.interrupt();
  costs_.observe(tokens, seconds);
  if (model_work_ == 0 || seconds <= 0) return;
  const double measured = model_seconds_ / model_work_ / (seconds / costs_.cost(tokens));
  model_cost_ += kModelCostLearning * (std::min(measured, 2.0) - model_cost_);
}

}  // namespace tokendraw::engine
