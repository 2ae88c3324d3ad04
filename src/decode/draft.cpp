#include "tokendraw/draft.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <string>

#include "kernels/cpu/probs.h"
#include "kernels/rejection_math.h"
#include "params/filter_table.h"
#include "params/validate.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

void check_shape(std::span<const TokenId> tokens, std::span<const float> probs,
                 std::size_t vocab_size) {
  check_ids("draft", tokens, vocab_size);
  if (probs.empty() || probs.size() == tokens.size() * vocab_size) return;
  throw InvalidRequest("draft", "needs " + std::to_string(tokens.size()) + " rows of " +
                                    std::to_string(vocab_size) + " probabilities, got " +
                                    std::to_string(probs.size()) + " numbers");
}

// Returns the sum.
double check_distribution(TokenId token, std::span<const float> probs) {
  const auto refuse = [token](const std::string& problem) {
    throw InvalidRequest("draft", "the probabilities for token " + std::to_string(token) + problem);
  };
  const double sum = kernels::sum_probs(probs);
  if (std::isnan(sum)) refuse(" hold a negative number or NaN");
  if (std::abs(sum - 1) > rejection::kSumTolerance)
    refuse(" must sum to 1, got " + std::to_string(sum));
  if (probs[token] == 0) refuse(" give it none, so it was not drawn from them");
  return sum;
}

// Returns the sum of each row of `probs`.
std::vector<double> check_draft(std::span<const TokenId> tokens, std::span<const float> probs,
                                std::size_t vocab_size) {
  check_shape(tokens, probs, vocab_size);
  std::vector<double> sums;
  for (std::size_t i = 0; !probs.empty() && i < tokens.size(); ++i) {
    sums.push_back(check_distribution(tokens[i], probs.subspan(i * vocab_size, vocab_size)));
  }
  return sums;
}

RowResult draw(Sampler& sampler, const LogitsView& logits, const RowParams& row) {
  RowResult result;
  sampler.sample(logits, {&row, 1}, {&result, 1});
  return result;
}

// The index whose share of the total `mass(i)` holds `left`, which becomes the way into that share.
// Rounding may run past the end, so the last with any mass takes the rest; -1 if none has.
template <typename Mass>
std::ptrdiff_t find_share(std::size_t count, Mass mass, double& left) {
  std::ptrdiff_t found = -1;
  double rest = left;
  for (std::size_t i = 0; i < count && rest >= 0; ++i) {
    if (mass(i) == 0) continue;
    found = static_cast<std::ptrdiff_t>(i);
    left = rest;
    rest -= mass(i);
  }
  return found;
}

// Draws from max(p - scale * q, 0) in the order of ids, first a chunk and then a token in it.
// Returns -1 if that is 0 everywhere.
TokenId draw_residual(std::span<const float> p, std::span<const float> q, double scale,
                      double uniform) {
  constexpr std::size_t kChunk = 512;
  const auto size_from = [&](std::size_t start) { return std::min(kChunk, p.size() - start); };
  thread_local std::vector<double> masses;
  masses.clear();
  for (std::size_t start = 0; start < p.size(); start += kChunk) {
    const std::size_t size = size_from(start);
    masses.push_back(kernels::sum_excess(p.subspan(start, size), q.subspan(start, size), scale));
  }
  double left = uniform * std::reduce(masses.begin(), masses.end());
  const auto chunk = find_share(masses.size(), [](std::size_t i) { return masses[i]; }, left);
  if (chunk < 0) return -1;
  const std::size_t start = chunk * kChunk;
  const auto excess = [&](std::size_t i) {
    return rejection::excess(p[start + i], q[start + i], scale);
  };
  const auto place = find_share(size_from(start), excess, left);
  return place < 0 ? -1 : static_cast<TokenId>(start + place);
}

// The draft, or the token that replaces it.
TokenId accept_or_redraw(std::span<const float> p, std::span<const float> q, double q_sum,
                         TokenId draft, std::uint64_t key) {
  // p sums to 1 but for rounding, so most drafts are seen to stand without its sum.
  constexpr double kMostSum = 1.001;
  if (!rejection::rejects(key, p[draft], q[draft], kMostSum / q_sum)) return draft;
  const double scale = kernels::sum_probs(p) / q_sum;
  if (!rejection::rejects(key, p[draft], q[draft], scale)) return draft;
  const TokenId other = draw_residual(p, q, scale, noise::uniform(key, rejection::kResidualIndex));
  // With no residual, p equals q but for rounding, and the draft stands.
  return other >= 0 ? other : draft;
}

DraftVerdict sample_by_rejection(Sampler& sampler, const LogitsView& logits, RowParams row,
                                 TokenId draft, std::span<const float> q, double q_sum) {
  thread_local std::vector<float> scratch;
  RowParams target = row;
  target.logprobs.reset();
  target.top_logprobs = {};
  target.named_logprobs = {};
  target.forced_token = row.forced_token.value_or(draft);  // Saves the draw.
  if (target.probs.empty()) {
    scratch.resize(logits.vocab_size);
    target.probs = scratch;
  }
  RowResult result = draw(sampler, logits, target);
  if (result.status != RowStatus::ok) return {result};

  const std::uint64_t key = noise::key(row.seed, row.sequence, row.position);
  result.token = accept_or_redraw(target.probs, q, q_sum, draft, key);
  if (row.logprobs) {
    row.forced_token = result.token;
    row.probs = {};
    result = draw(sampler, logits, row);
  }
  return {result, result.token == draft};
}

// For a draft that has been checked. `q` may be empty.
DraftVerdict decide(Sampler& sampler, const LogitsView& logits, const RowParams& row, TokenId draft,
                    std::span<const float> q, double q_sum) {
  if (!q.empty() && !is_greedy(row.filters)) {
    return sample_by_rejection(sampler, logits, row, draft, q, q_sum);
  }
  const RowResult result = draw(sampler, logits, row);
  return {result, result.token == draft};
}

// `next_row(i)` gives the draw for position i, and `accept(token)` whether the sequence goes on.
template <typename NextRow, typename Accept>
DraftResult verify_all(Sampler& sampler, const LogitsView& logits, std::span<const TokenId> draft,
                       std::span<const float> probs, NextRow next_row, Accept accept) {
  if (logits.rows != draft.size() + 1) {
    throw std::invalid_argument("verify_draft: " + std::to_string(draft.size()) + " tokens need " +
                                std::to_string(draft.size() + 1) + " rows of logits, got " +
                                std::to_string(logits.rows));
  }
  const std::vector<double> sums = check_draft(draft, probs, logits.vocab_size);
  DraftResult result;
  for (std::size_t i = 0;; ++i) {
    RowParams row = next_row(i);
    row.logits_row = i;
    DraftVerdict verdict;
    if (i == draft.size()) {
      verdict.result = draw(sampler, logits, row);
    } else if (probs.empty()) {
      verdict = decide(sampler, logits, row, draft[i], {}, 0);
    } else {
      const auto q = probs.subspan(i * logits.vocab_size, logits.vocab_size);
      verdict = decide(sampler, logits, row, draft[i], q, sums[i]);
    }
    result.status = verdict.result.status;
    if (result.status != RowStatus::ok) return result;
    result.tokens.push_back(verdict.result.token);
    if (verdict.accepted) ++result.accepted;
    if (!accept(verdict.result.token) || !verdict.accepted) return result;
  }
}

}  // namespace

void validate_draft(std::span<const TokenId> tokens, std::span<const float> probs,
                    std::size_t vocab_size) {
  check_draft(tokens, probs, vocab_size);
}

DraftVerdict verify_draft_token(Sampler& sampler, const LogitsView& logits, const RowParams& row,
                                TokenId draft, std::span<const float> probs) {
  check_shape({&draft, 1}, probs, logits.vocab_size);
  const double sum = probs.empty() ? 0 : check_distribution(draft, probs);
  return decide(sampler, logits, row, draft, probs, sum);
}

DraftResult verify_draft(Sampler& sampler, const LogitsView& logits, SequenceState& state,
                         std::span<const TokenId> draft, std::span<const float> probs) {
  if (logits.vocab_size != state.vocab_size()) {
    throw std::invalid_argument("verify_draft: needs rows of " +
                                std::to_string(state.vocab_size()) + " logits, got " +
                                std::to_string(logits.vocab_size));
  }
  return verify_all(
      sampler, logits, draft, probs, [&](std::size_t) { return state.next_row(); },
      [&](TokenId token) { return state.accept(token) == Ending::none; });
}

DraftResult verify_draft(Sampler& sampler, const LogitsView& logits, const RowParams& first,
                         std::span<const TokenId> draft, std::span<const float> probs) {
  const auto next_row = [&](std::size_t i) {
    RowParams row = first;
    row.position += static_cast<std::uint32_t>(i);
    return row;
  };
  return verify_all(sampler, logits, draft, probs, next_row, [](TokenId) { return true; });
}

}  // namespace tokendraw
