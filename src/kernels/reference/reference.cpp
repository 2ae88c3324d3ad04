#include "kernels/reference/reference.h"

#include <algorithm>
#include <vector>

#include "kernels/noise.h"
#include "kernels/row_checks.h"
#include "kernels/row_math.h"

namespace tokendraw::reference {
namespace {

using namespace kernels;

struct Entry {
  TokenId token;
  float logit;
  double log_weight = 0;
  double logprob = 0;
};

// Tokens from the likeliest down, the lower id first in a tie. None is at -infinity.
using Ranking = std::vector<Entry>;

std::vector<float> read_row(const LogitsView& logits, std::size_t row) {
  std::vector<float> values(logits.vocab_size);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = read_logit(logits.row(row), logits.dtype, i);
  }
  return values;
}

RowStatus check(const std::vector<float>& values) {
  if (!std::ranges::all_of(values, [](float x) { return x < kInfinity; })) {
    return RowStatus::not_finite;
  }
  return std::ranges::max(values) == -kInfinity ? RowStatus::nothing_left : RowStatus::ok;
}

RowStatus edit(std::vector<float>& values, const RowEdits& edits) {
  if (check(values) == RowStatus::not_finite) return RowStatus::not_finite;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!edits.mask.empty() && !is_allowed(edits.mask.data(), i)) values[i] = -kInfinity;
    if (!edits.bias.empty()) values[i] += edits.bias[i];
  }
  for (const TokenEdit& change : edits.tokens) {
    if (!is_valid(change, values.size())) return RowStatus::bad_params;
    values[change.token] = apply_edit(change, values[change.token]);
  }
  const Penalties& penalties = edits.penalties;
  std::size_t count = 0;
  for (std::size_t i = 0; i < values.size() && !penalties.mask.empty(); ++i) {
    if (!is_allowed(penalties.mask.data(), i)) continue;
    if (count == penalties.offsets.size()) return RowStatus::bad_params;
    values[i] = apply_penalty(penalties.repetition, penalties.offsets[count++], values[i]);
  }
  return count == penalties.offsets.size() ? check(values) : RowStatus::bad_params;
}

void normalize(Ranking& ranking) {
  double total = 0;
  for (const Entry& entry : ranking) total += std::exp(entry.log_weight);
  for (Entry& entry : ranking) entry.logprob = entry.log_weight - std::log(total);
}

Ranking softmax(const std::vector<float>& values, double temperature = 1) {
  const float max = std::ranges::max(values);
  Ranking ranking;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] == -kInfinity) continue;
    ranking.push_back(
        {static_cast<TokenId>(i), values[i], log_weight(values[i], max, temperature)});
  }
  std::ranges::stable_sort(ranking, std::greater{}, &Entry::logit);
  normalize(ranking);
  return ranking;
}

// Cuts the ranking where `keeps(entry, count_above, mass_above)` first fails. Ties go together.
template <typename Keeps>
void filter(Ranking& ranking, Keeps keeps) {
  double mass = 0;
  for (std::size_t i = 0; i < ranking.size(); ++i) {
    if (i > 0 && ranking[i].logit < ranking[i - 1].logit && !keeps(ranking[i], i, mass)) {
      ranking.resize(i);
      break;
    }
    mass += std::exp(ranking[i].logprob);
  }
  normalize(ranking);
}

void apply_top_n_sigma(Ranking& ranking, double n) {
  const auto count = static_cast<double>(ranking.size());
  const double max = ranking.front().logit;
  double mean = 0, variance = 0;
  for (const Entry& entry : ranking) mean += (entry.logit - max) / count;
  for (const Entry& entry : ranking) variance += std::pow(entry.logit - max - mean, 2) / count;
  filter(ranking, [&](const Entry& entry, std::size_t, double) {
    return max - entry.logit <= sigma_reach(n, std::sqrt(variance));
  });
}

// For a filter that may drop the likeliest token, from which the weights are measured.
template <typename Drops>
void drop(Ranking& ranking, double temperature, Drops drops) {
  std::erase_if(ranking, drops);
  for (Entry& entry : ranking) {
    entry.log_weight = log_weight(entry.logit, ranking.front().logit, temperature);
  }
  normalize(ranking);
}

void apply_typical_p(Ranking& ranking, const Filters& filters) {
  // -log(p) less the entropy is (mean - logit) / temperature. That form loses no digits.
  const double max = ranking.front().logit;
  double mean = 0;
  for (const Entry& entry : ranking) mean += std::exp(entry.logprob) * (entry.logit - max);
  const auto distance = [&](const Entry& entry) { return std::abs(entry.logit - max - mean); };

  Ranking by_distance = ranking;
  std::ranges::sort(by_distance, {}, distance);
  double mass = 0, radius = 0;
  for (const Entry& entry : by_distance) {
    radius = distance(entry);
    mass += std::exp(entry.logprob);
    if (mass >= filters.typical_p) break;
  }
  drop(ranking, filters.temperature, [&](const Entry& entry) { return distance(entry) > radius; });
}

void apply_xtc(Ranking& ranking, const Filters& filters) {
  float ceiling = kInfinity;
  for (const Entry& entry : ranking) {
    if (entry.logprob >= std::log(filters.xtc_threshold)) ceiling = entry.logit;
  }
  drop(ranking, filters.temperature, [&](const Entry& entry) { return entry.logit > ceiling; });
}

Ranking distribution(const std::vector<float>& values, const Filters& filters, std::uint64_t key) {
  if (is_greedy(filters)) {
    const auto best = std::ranges::max_element(values);
    return {{static_cast<TokenId>(best - values.begin()), *best}};
  }
  Ranking kept = softmax(values, filters.temperature);
  if (has_top_n_sigma(filters)) apply_top_n_sigma(kept, filters.top_n_sigma);
  filter(kept, [&](const Entry& entry, std::size_t count_above, double) {
    return entry.log_weight >= std::log(filters.min_p) &&
           (filters.top_k == 0 || count_above < static_cast<std::size_t>(filters.top_k));
  });
  filter(kept, [&](const Entry&, std::size_t, double mass_above) {
    return filters.top_p == 1 || mass_above < filters.top_p;
  });
  if (has_typical_p(filters)) apply_typical_p(kept, filters);
  if (xtc_fires(filters, key)) apply_xtc(kept, filters);
  return kept;
}

TokenId draw(const Ranking& kept, std::uint64_t key) {
  const auto score = [&](const Entry& entry) {
    return race_score(entry.log_weight, noise::token_exponential(key, entry.token));
  };
  return std::ranges::max(kept, {}, score).token;
}

void report(const Ranking& ranking, const Ranking& kept, const RowParams& row, RowResult& result) {
  const auto chosen = std::ranges::find(ranking, result.token, &Entry::token);
  const bool found = chosen != ranking.end();
  result.logprob = found ? static_cast<float>(chosen->logprob) : -kInfinity;
  result.rank = 1 + std::ranges::count_if(ranking, [&](const Entry& entry) {
                  return !found || entry.logit > chosen->logit;
                });
  for (const Entry& entry : ranking) {
    const auto logprob = static_cast<float>(entry.logprob);
    if (result.top_count == row.top_logprobs.size() || logprob == -kInfinity) break;
    row.top_logprobs[result.top_count++] = {
        entry.token, logprob, std::ranges::find(kept, entry.token, &Entry::token) != kept.end()};
  }
  for (TokenLogprob& named : row.named_logprobs) {
    const auto entry = std::ranges::find(ranking, named.token, &Entry::token);
    named.logprob = entry == ranking.end() ? -kInfinity : static_cast<float>(entry->logprob);
    named.kept = std::ranges::find(kept, named.token, &Entry::token) != kept.end();
  }
}

RowResult sample_row(const std::vector<float>& raw, const RowParams& row) {
  std::vector<float> edited = raw;
  if (const RowStatus status = edit(edited, row.edits); status != RowStatus::ok) return {status};
  const std::uint64_t key = noise::key(row.seed, row.sequence, row.position);
  const Ranking kept = distribution(edited, row.filters, key);

  RowResult result{.token = row.forced_token ? *row.forced_token : draw(kept, key)};
  if (row.logprobs) {
    report(row.logprobs == LogprobsMode::raw ? softmax(raw) : kept, kept, row, result);
  }
  if (!row.probs.empty()) {
    std::ranges::fill(row.probs, 0.0f);
    for (const Entry& entry : kept) {
      row.probs[entry.token] = static_cast<float>(std::exp(entry.logprob));
    }
  }
  return result;
}

CandidateResult candidate_row(std::vector<float> logprobs, const CandidateRow& row) {
  if (const RowStatus status = check(logprobs); status != RowStatus::ok) return {status};
  for (const Entry& entry : row.is_normalized ? Ranking() : softmax(logprobs)) {
    logprobs[entry.token] = static_cast<float>(entry.logprob);
  }
  std::vector<float> scores = logprobs;
  if (const RowStatus status = edit(scores, row.edits); status != RowStatus::ok) return {status};

  CandidateResult result;
  for (const Entry& entry : softmax(scores)) {
    if (result.count == row.best.size()) break;
    row.best[result.count++] = {entry.token, entry.logit, logprobs[entry.token]};
  }
  return result;
}

template <typename Row, typename Result, typename Run>
void for_each_row(const LogitsView& logits, std::span<const Row> rows, std::span<Result> results,
                  Run run) {
  check_batch(logits, rows.size(), results.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    results[i] = is_valid(logits, i, rows[i])
                     ? run(read_row(logits, rows[i].logits_row.value_or(i)), rows[i])
                     : Result{RowStatus::bad_params};
  }
}

}  // namespace

void sample(const LogitsView& logits, std::span<const RowParams> rows,
            std::span<RowResult> results) {
  for_each_row(logits, rows, results, sample_row);
}

void candidates(const LogitsView& logits, std::span<const CandidateRow> rows,
                std::span<CandidateResult> results) {
  for_each_row(logits, rows, results, candidate_row);
}

}  // namespace tokendraw::reference
