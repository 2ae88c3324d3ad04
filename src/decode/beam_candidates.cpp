#include "decode/beam_candidates.h"

#include <algorithm>

#include "kernels/row_math.h"

namespace tokendraw::decode {
namespace {

CandidateResult find_best(Sampler& sampler, std::span<const float> row, const CandidateRow& query) {
  CandidateResult result;
  sampler.candidates({row.data(), 1, row.size()}, {&query, 1}, {&result, 1});
  return result;
}

// Turns a copy of a row into its log-softmax.
RowStatus normalize(Sampler& sampler, std::span<float> row) {
  Candidate top;
  const RowStatus status = find_best(sampler, row, {.best = {&top, 1}}).status;
  if (status != RowStatus::ok) return status;
  const float largest = row[top.token];
  for (float& value : row) value = value - largest + top.logprob;
  return RowStatus::ok;
}

}  // namespace

void BeamCandidates::reset(std::size_t beam_count, std::size_t per_beam) {
  per_beam_ = per_beam;
  storage_.resize(beam_count * per_beam);
  results_.assign(beam_count, {});
  rows_.clear();
}

void BeamCandidates::add_beam(const RowEdits& edits, std::size_t logits_row, bool is_normalized) {
  rows_.push_back({edits, logits_row,
                   std::span(storage_).subspan(rows_.size() * per_beam_, per_beam_),
                   is_normalized});
}

void BeamCandidates::find(Sampler& sampler, const LogitsView& logits) {
  sampler.candidates(logits, rows_, results_);
}

void BeamCandidates::find_processed(Sampler& sampler, const LogitsView& logits,
                                    const Processor& process) {
  logprobs_.resize(logits.vocab_size);
  for (std::size_t beam = 0; beam < rows_.size(); ++beam) {
    const CandidateRow& row = rows_[beam];
    const void* source = logits.row(*row.logits_row);
    for (std::size_t id = 0; id < logprobs_.size(); ++id) {
      logprobs_[id] = kernels::read_logit(source, logits.dtype, id);
    }
    if (!row.is_normalized) results_[beam].status = normalize(sampler, logprobs_);
    if (results_[beam].status != RowStatus::ok) continue;
    scores_ = logprobs_;
    process(beam, scores_);
    // A second log-softmax would undo what a processor did to the scale.
    results_[beam] = find_best(sampler, scores_, {row.edits, 0, row.best, true});
    for (Candidate& best : row.best.first(results_[beam].count))
      best.logprob = logprobs_[best.token];
  }
}

RowStatus BeamCandidates::status() const {
  for (const auto& [status, count] : results_) {
    if (status != RowStatus::ok && status != RowStatus::nothing_left) return status;
  }
  return RowStatus::ok;
}

void BeamCandidates::rank(std::span<const BeamNode> parents, double diversity_rate) {
  heap_.clear();
  for (std::size_t rank = 0; rank < parents.size(); ++rank) {
    if (results_[rank].status != RowStatus::ok) continue;
    push(parents[rank].cumulative_logprob + diversity_rate * static_cast<double>(rank), rank, 0);
  }
}

std::optional<BeamCandidates::Ranked> BeamCandidates::next() {
  if (heap_.empty()) return std::nullopt;
  std::pop_heap(heap_.begin(), heap_.end());
  const Cursor best = heap_.back();
  heap_.pop_back();
  push(best.parent_key, best.parent, best.place + 1);
  return Ranked{best.parent, rows_[best.parent].best[best.place]};
}

std::vector<BeamCandidates::Ranked> BeamCandidates::peek(std::size_t count) {
  std::vector<Cursor> heap = heap_;
  std::vector<Ranked> ranked;
  while (ranked.size() < count && !heap_.empty()) ranked.push_back(*next());
  heap_ = std::move(heap);
  return ranked;
}

void BeamCandidates::push(double parent_key, std::size_t parent, std::size_t place) {
  if (place == results_[parent].count) return;
  heap_.push_back({parent_key + rows_[parent].best[place].score, parent_key, parent, place});
  std::push_heap(heap_.begin(), heap_.end());
}

}  // namespace tokendraw::decode
