#include "tokendraw/draft.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>

#include "kernels/rejection_math.h"
#include "params/filter_table.h"
#include "params/validate.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

double total(std::span<const float> values) {
  return std::reduce(values.begin(), values.end(), 0.0, std::plus<double>());
}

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
  if (!std::ranges::all_of(probs, [](float value) { return value >= 0; })) {
    refuse(" hold a negative number or NaN");
  }
  const double sum = total(probs);
  if (std::abs(sum - 1) > rejection::kSumTolerance)
    refuse(" must sum to 1, got " + std::to_string(sum));
  if (probs[token] == 0) refuse(" give it none, so it was not drawn from them");
  return sum;
}

RowResult draw(Sampler& sampler, const LogitsView& logits, const RowParams& row) {
  RowResult result;
  sampler.sample(logits, {&row, 1}, {&result, 1});
  return result;
}

// Draws from max(p - scale * q, 0). Returns -1 if that is 0 everywhere.
TokenId draw_residual(std::span<const float> p, std::span<const float> q, double scale,
                      double uniform) {
  const auto excess = [&](std::size_t id) { return rejection::excess(p[id], q[id], scale); };
  double mass = 0;
  for (std::size_t id = 0; id < p.size(); ++id) mass += excess(id);
  double left = uniform * mass;
  TokenId token = -1;
  for (std::size_t id = 0; id < p.size() && left >= 0; ++id) {
    if (excess(id) == 0) continue;
    token = static_cast<TokenId>(id);
    left -= excess(id);
  }
  return token;
}

DraftVerdict sample_by_rejection(Sampler& sampler, const LogitsView& logits, RowParams row,
                                 TokenId draft, std::span<const float> q, double q_sum) {
  thread_local std::vector<float> scratch;
  RowParams target = row;
  target.logprobs.reset();
  target.top_logprobs = {};
  if (target.probs.empty()) {
    scratch.resize(logits.vocab_size);
    target.probs = scratch;
  }
  RowResult result = draw(sampler, logits, target);
  if (result.status != RowStatus::ok) return {result};

  const std::span<const float> p = target.probs;
  const double scale = total(p) / q_sum;
  const std::uint64_t key = noise::key(row.seed, row.sequence, row.position);
  result.token = draft;
  if (rejection::rejects(key, p[draft], q[draft], scale)) {
    const TokenId other =
        draw_residual(p, q, scale, noise::uniform(key, rejection::kResidualIndex));
    // With no residual, p equals q but for rounding, and the draft stands.
    if (other >= 0) result.token = other;
  }
  if (row.logprobs) {
    row.forced_token = result.token;
    row.probs = {};
    result = draw(sampler, logits, row);
  }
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
  validate_draft(draft, probs, logits.vocab_size);
  DraftResult result;
  for (std::size_t i = 0;; ++i) {
    RowParams row = next_row(i);
    row.logits_row = i;
    DraftVerdict verdict;
    if (i == draft.size()) {
      verdict.result = draw(sampler, logits, row);
    } else {
      const auto q =
          probs.empty() ? probs : probs.subspan(i * logits.vocab_size, logits.vocab_size);
      verdict = verify_draft_token(sampler, logits, row, draft[i], q);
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
  check_shape(tokens, probs, vocab_size);
  for (std::size_t i = 0; !probs.empty() && i < tokens.size(); ++i) {
    check_distribution(tokens[i], probs.subspan(i * vocab_size, vocab_size));
  }
}

DraftVerdict verify_draft_token(Sampler& sampler, const LogitsView& logits, const RowParams& row,
                                TokenId draft, std::span<const float> probs) {
  check_shape({&draft, 1}, probs, logits.vocab_size);
  if (!probs.empty()) {
    const double sum = check_distribution(draft, probs);
    if (!is_greedy(row.filters))
      return sample_by_rejection(sampler, logits, row, draft, probs, sum);
  }
  const RowResult result = draw(sampler, logits, row);
  return {result, result.token == draft};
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
