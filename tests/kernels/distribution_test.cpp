#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "kernels/reference/reference.h"

namespace tokendraw {
namespace {

constexpr std::size_t kVocab = 128256;
constexpr std::uint32_t kDraws = 60000;

// A sound sampler is this many standard deviations out about once in 30,000 tests.
constexpr double kLimit = 4;

// A head of 200 tokens over a tail.
std::vector<float> make_row(std::size_t size) {
  std::mt19937 random(7);
  std::vector<float> row(size);
  std::ranges::generate(row, [&] { return std::normal_distribution<float>(0, 2.2)(random); });
  for (int rank = 1; rank <= 200; ++rank) row[random() % size] = 12 - 1.2f * std::log(rank);
  return row;
}

// Its tail holds about half of the mass.
const std::vector<float>& flat_row() {
  static const std::vector<float> logits = make_row(kVocab);
  return logits;
}

std::vector<float> reference_probs(const std::vector<float>& logits, RowParams params) {
  std::vector<float> probs(logits.size());
  params.probs = probs;
  RowResult result;
  reference::sample({logits.data(), 1, logits.size()}, {&params, 1}, {&result, 1});
  return probs;
}

// `vary(params, i)` gives each draw its seed or position.
template <typename Vary>
std::vector<TokenId> draws(const std::vector<float>& logits, RowParams params, std::uint32_t count,
                           Vary vary) {
  params.logits_row = 0;
  std::vector<RowParams> rows(count, params);
  for (std::uint32_t i = 0; i < count; ++i) vary(rows[i], i);
  std::vector<RowResult> results(count);
  Sampler().sample({logits.data(), 1, logits.size()}, rows, results);
  std::vector<TokenId> tokens(count);
  std::ranges::transform(results, tokens.begin(), &RowResult::token);
  return tokens;
}

void next_seed(RowParams& row, std::uint32_t i) { row.seed = i; }
void next_position(RowParams& row, std::uint32_t i) { row.position = i; }
void next_sequence(RowParams& row, std::uint32_t i) { row.sequence = i; }

// Pearson's chi-square, in standard deviations by the Wilson-Hilferty transform. A count in a bin
// that should be empty gives infinity.
double deviations(const std::vector<double>& counts, const std::vector<double>& shares) {
  const double total = std::reduce(counts.begin(), counts.end());
  double chi_square = 0, freedom = -1;
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    if (shares[bin] == 0 && counts[bin] == 0) continue;
    chi_square += std::pow(counts[bin] - total * shares[bin], 2) / (total * shares[bin]);
    ++freedom;
  }
  const double variance = 2 / (9 * freedom);
  return (std::cbrt(chi_square / freedom) - 1 + variance) / std::sqrt(variance);
}

struct Bins {
  std::vector<std::size_t> of_token;
  std::vector<double> shares;

  // Bins of at least `share` each, from the rarest tokens up. Bin 0 holds those that were cut.
  static Bins by_rank(const std::vector<float>& probs, double share) {
    std::vector<TokenId> order(probs.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](TokenId token) { return probs[token]; });
    Bins bins{std::vector<std::size_t>(probs.size()), {0, 0}};
    for (const TokenId token : order) {
      if (probs[token] == 0) continue;
      // The first bins are narrower, to look at the far tail by itself.
      const double wanted = std::min(share, 4e-4 * std::exp2(bins.shares.size() - 2));
      if (bins.shares.back() >= wanted) bins.shares.push_back(0);
      bins.shares.back() += probs[token];
      bins.of_token[token] = bins.shares.size() - 1;
    }
    return bins;
  }

  template <typename BinOf>
  static Bins by_id(const std::vector<float>& probs, std::size_t count, BinOf bin_of) {
    Bins bins{{}, std::vector<double>(count)};
    for (std::size_t token = 0; token < probs.size(); ++token) {
      bins.of_token.push_back(bin_of(token));
      bins.shares[bin_of(token)] += probs[token];
    }
    return bins;
  }

  double misfit(const std::vector<TokenId>& tokens) const {
    std::vector<double> counts(shares.size());
    for (const TokenId token : tokens) ++counts[of_token.at(token)];
    return deviations(counts, shares);
  }

  // Of the pairs (first[i], second[i]), against independent draws.
  double joint_misfit(const std::vector<TokenId>& first, const std::vector<TokenId>& second) const {
    std::vector<double> joint_shares;
    for (const double left : shares) {
      for (const double right : shares) joint_shares.push_back(left * right);
    }
    std::vector<double> counts(joint_shares.size());
    for (std::size_t i = 0; i < first.size(); ++i) {
      ++counts[of_token.at(first[i]) * shares.size() + of_token.at(second[i])];
    }
    return deviations(counts, joint_shares);
  }
};

class Strategies : public ::testing::TestWithParam<std::pair<std::string, RowParams>> {};

INSTANTIATE_TEST_SUITE_P(, Strategies,
                         ::testing::ValuesIn(std::vector<std::pair<std::string, RowParams>>{
                             {"temperature", {.filters = {.temperature = 0.8}}},
                             {"top_k", {.filters = {.temperature = 0.8, .top_k = 2000}}},
                             {"top_p", {.filters = {.temperature = 0.8, .top_p = 0.9}}},
                             {"top_k_top_p",
                              {.filters = {.temperature = 0.8, .top_k = 50, .top_p = 0.9}}},
                             {"min_p", {.filters = {.temperature = 0.8, .min_p = 0.01}}}}),
                         [](const auto& info) { return info.param.first; });

TEST_P(Strategies, DrawsFitTheDistributionAndAPlantedErrorDoesNot) {
  RowParams params = GetParam().second;
  const Bins bins = Bins::by_rank(reference_probs(flat_row(), params), 0.04);
  EXPECT_LT(bins.misfit(draws(flat_row(), params, kDraws, next_seed)), kLimit);
  params.filters.temperature *= 1.02;
  EXPECT_GT(bins.misfit(draws(flat_row(), params, kDraws, next_seed)), kLimit);
}

TEST_P(Strategies, NeighbouringSeedsPositionsAndSequencesAreIndependent) {
  const RowParams params = GetParam().second;
  const Bins bins = Bins::by_id(reference_probs(flat_row(), params), 4,
                                [](std::size_t token) { return token % 4; });
  const auto along = [&](auto next, std::uint32_t offset) {
    return draws(flat_row(), params, 5000,
                 [&](RowParams& row, std::uint32_t i) { next(row, 2 * i + offset); });
  };
  std::vector<std::vector<TokenId>> odd;
  for (const auto next : {next_seed, next_position, next_sequence}) {
    odd.push_back(along(next, 1));
    EXPECT_LT(bins.joint_misfit(along(next, 0), odd.back()), kLimit);
  }
  // Seed i at position 0 must not be seed 0 at position i.
  EXPECT_LT(bins.joint_misfit(odd[0], odd[1]), kLimit);
  EXPECT_LT(bins.joint_misfit(odd[1], odd[2]), kLimit);
}

// These filters sum over the whole row at each draw, so they get a short one.
constexpr std::size_t kShortVocab = 3000;

TEST(Distribution, DrawsFromABandFitAndAPlantedErrorDoesNot) {
  const std::vector<float> logits = make_row(kShortVocab);
  for (const Filters& filters : {Filters{.top_n_sigma = 3},
                                 {.typical_p = 0.9},
                                 {.xtc_probability = 1, .xtc_threshold = 0.05}}) {
    RowParams params{.filters = filters};
    const Bins bins = Bins::by_rank(reference_probs(logits, params), 0.04);
    EXPECT_LT(bins.misfit(draws(logits, params, kDraws, next_seed)), kLimit);
    params.filters.temperature *= 1.04;
    EXPECT_GT(bins.misfit(draws(logits, params, kDraws, next_seed)), kLimit);
  }
}

TEST(Distribution, XtcFiresWithItsProbabilityWhateverTheDraw) {
  const std::vector<float> logits = make_row(kShortVocab);
  std::vector<float> mixture = reference_probs(logits, {});
  const std::vector<float> fired = reference_probs(logits, {.filters = {.xtc_probability = 1}});
  for (std::size_t id = 0; id < mixture.size(); ++id) {
    mixture[id] = 0.7f * mixture[id] + 0.3f * fired[id];
  }
  const Bins bins = Bins::by_rank(mixture, 0.04);
  for (const auto next : {next_seed, next_position, next_sequence}) {
    EXPECT_LT(bins.misfit(draws(logits, {.filters = {.xtc_probability = 0.3}}, kDraws, next)),
              kLimit);
  }
  EXPECT_GT(bins.misfit(draws(logits, {.filters = {.xtc_probability = 0.35}}, kDraws, next_seed)),
            kLimit);
}

TEST(Distribution, NoPlaceInABlockOrInTheRowIsFavoured) {
  const std::vector<float> logits(kVocab, 3);
  const std::vector<float> probs(kVocab, 1.0f / kVocab);
  const std::vector<TokenId> tokens = draws(logits, {}, kDraws, next_position);
  EXPECT_LT(Bins::by_id(probs, 128, [](std::size_t id) { return id % 128; }).misfit(tokens),
            kLimit);
  EXPECT_LT(Bins::by_id(probs, 1002, [](std::size_t id) { return id / 128; }).misfit(tokens),
            kLimit);
}

TEST(Distribution, TokensBelowFloatResolutionGetTheirShare) {
  // Each has a probability of 2e-8 or less, which a float32 running sum would lose.
  std::vector<float> logits(kVocab);
  for (std::size_t token = 0; token < kVocab; ++token) logits[token] = -17.7f - token % 3 * 0.5f;
  logits[77777] = 0;
  const Bins bins = Bins::by_id(reference_probs(logits, {}), 4,
                                [](std::size_t token) { return token == 77777 ? 3 : token % 3; });
  EXPECT_LT(bins.misfit(draws(logits, {}, 5 * kDraws, next_position)), kLimit);
}

}  // namespace
}  // namespace tokendraw
