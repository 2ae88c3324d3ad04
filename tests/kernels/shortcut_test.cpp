// Rows built to reach each shortcut of the CPU kernel, and each way back from one.
#include <hwy/targets.h>

#include <numeric>
#include <random>

#include "kernels/backend.h"
#include "kernels/cpu/probs.h"
#include "kernels/noise.h"
#include "kernels/reference/reference.h"
#include "kernels/rejection_math.h"
#include "kernels/report.h"
#include "kernels/row_math.h"

namespace tokendraw::testing {
namespace {

using kernels::kInfinity;

// Many blocks, and a tail.
constexpr std::size_t kManyTokens = 100 * 128 + 37;

// As in a model's rows, the likely tokens crowd into the first blocks.
std::vector<float> model_like_row(std::uint32_t seed, float top) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, 2.2f);
  std::vector<float> logits(kManyTokens);
  std::ranges::generate(logits, [&] { return normal(random); });
  for (int rank = 200; rank >= 1; --rank) {
    const std::size_t limit = 1 + random() % (rank % 3 == 0 ? kManyTokens : 2000);
    logits[random() % limit] = top - 1.8f * std::log(static_cast<float>(rank));
  }
  return logits;
}

// Penalties on the tokens whose logit reaches `floor`.
struct PenalizedLeaders {
  PenalizedLeaders(const std::vector<float>& logits, float floor, float offset)
      : mask(mask_words(logits.size())) {
    for (std::size_t token = 0; token < logits.size(); ++token) {
      if (logits[token] < floor) continue;
      mask[token / 32] |= 1u << token % 32;
      offsets.push_back(offset);
    }
  }

  RowEdits edits() const { return {.penalties = {mask, 1.25f, offsets}}; }

  std::vector<std::uint32_t> mask;
  std::vector<float> offsets;
};

class Shortcuts : public BackendTest {
 protected:
  static void expect_reference_reports(const std::vector<float>& logits, RowParams params) {
    for (const LogprobsMode mode : {LogprobsMode::raw, LogprobsMode::processed}) {
      params.logprobs = mode;
      const Report got(GetParam().sample, one_row(logits), params, 20);
      ASSERT_EQ(got.result.status, RowStatus::ok);
      expect_same_report(got, Report(reference::sample, one_row(logits), params, 20));
    }
  }

  // Holds many draws to one distribution from the reference, by running their races in full.
  static void expect_reference_draws(const std::vector<float>& logits, RowParams params) {
    const std::vector<float> probs = Report(reference::sample, one_row(logits), params, 0).probs;
    std::vector<TokenId> kept;
    for (TokenId token = 0; token < std::ssize(probs); ++token) {
      if (probs[token] > 0) kept.push_back(token);
    }
    for (params.seed = 0; params.seed < 40; ++params.seed) {
      const std::uint64_t key = noise::key(params.seed, 0, 0);
      const auto wait = [&](TokenId id) { return noise::token_exponential(key, id) / probs[id]; };
      ASSERT_EQ(draw(logits, params).token, std::ranges::min(kept, {}, wait)) << params.seed;
    }
  }
};

std::vector<Backend> vector_backends() {
  std::vector<Backend> all = backends();
  std::erase_if(all, [](const Backend& backend) { return backend.name == "reference"; });
  return all;
}

INSTANTIATE_TEST_SUITE_P(, Shortcuts, ::testing::ValuesIn(vector_backends()),
                         ::testing::PrintToStringParamName());

TEST_P(Shortcuts, DrawsThatFindNoFloorMatchTheReference) {
  std::uint32_t seed = 0;
  for (const float top : {13.0f, 16.0f, 20.0f}) {
    for (const Filters filters : {Filters{.top_k = 3}, Filters{.top_k = 50, .top_p = 0.7},
                                  Filters{.top_k = 1000, .top_p = 0.95}, Filters{.top_p = 0.6},
                                  Filters{.top_p = 0.9, .min_p = 1e-4}}) {
      SCOPED_TRACE("row " + std::to_string(++seed));
      const std::vector<float> logits = model_like_row(seed, top);
      const PenalizedLeaders leaders(logits, 4, -0.5f);
      const RowParams params{.filters = filters, .edits = seed % 2 ? leaders.edits() : RowEdits{}};
      expect_reference_draws(logits, params);
      expect_reference_reports(logits, params);
    }
  }
}

TEST_P(Shortcuts, TopPIsSetOnEachTokensEdgeAndReportsDoNotMoveIt) {
  const std::vector<float> logits = model_like_row(1, 15);
  const Report whole(reference::sample, one_row(logits), {.logprobs = LogprobsMode::raw}, 6);
  double above = 0;
  for (const TokenLogprob& entry : whole.top) {
    above += whole.probs[entry.token];
    for (std::uint64_t seed = 0; seed < 60; ++seed) {
      RowParams params{.filters = {.top_p = above + (static_cast<double>(seed % 5) - 2) * 3e-8},
                       .seed = seed};
      const TokenId token = draw(logits, params).token;
      params.logprobs = seed % 2 == 0 ? LogprobsMode::raw : LogprobsMode::processed;
      const Report got(GetParam().sample, one_row(logits), params, 8);
      ASSERT_EQ(got.result.token, token);
      ASSERT_GT(got.probs[token], 0);
      for (const TokenLogprob& top : std::span(got.top).first(got.result.top_count)) {
        ASSERT_EQ(top.kept, got.probs[top.token] > 0);
      }
    }
  }
}

TEST_P(Shortcuts, TotalsFollowTheMaximumWhereverItLies) {
  const RowParams params{.filters = {.temperature = 0.7, .top_p = 0.9}};
  for (const float shift : {0.0f, -3000.0f, 60000.0f, 95000.0f, -95000.0f, 3e6f}) {
    SCOPED_TRACE(shift);
    std::vector<float> logits = model_like_row(2, 18);
    for (float& logit : logits) logit += shift;
    expect_reference_reports(logits, params);
    std::ranges::sort(logits);
    expect_reference_reports(logits, params);
  }
  for (const float masked : {-kInfinity, -FLT_MAX, -1e9f, -1.5e5f, -65504.0f, -100.0f}) {
    SCOPED_TRACE(masked);
    std::vector<float> logits = model_like_row(3, 18);
    std::fill_n(logits.begin(), 1000, masked);
    std::fill_n(logits.begin() + 5000, 1000, masked);
    expect_reference_reports(logits, params);
  }
}

TEST_P(Shortcuts, TheOnlyTokenHasALogprobOfExactlyZero) {
  for (const float logit : {0.0f, 0.3f, -17.1f, 1234.5f}) {
    std::vector<float> logits(700, -kInfinity);
    logits[301] = logit;
    EXPECT_EQ(draw(logits, {.logprobs = LogprobsMode::raw}).logprob, 0);
  }
}

TEST_P(Shortcuts, TheSummingScanMissesNoBadLogit) {
  // The second block is too light to be weighed.
  std::vector<float> good(3 * 128 + 5, 1);
  std::fill_n(good.begin() + 128, 128, -500.0f);
  for (std::size_t token = 0; token < good.size(); ++token) {
    for (const float bad : {NAN, -NAN, kInfinity}) {
      std::vector<float> logits = good;
      logits[token] = bad;
      ASSERT_EQ(draw(logits, {.logprobs = LogprobsMode::raw}).status, RowStatus::not_finite)
          << token;
    }
  }
}

TEST_P(Shortcuts, PenaltiesMaySinkEveryBlocksMaximum) {
  std::vector<float> logits = model_like_row(4, 20);
  for (float& logit : logits) logit = std::round(logit);
  const PenalizedLeaders leaders(logits, 3, -1000);
  for (const Filters filters :
       {Filters{.temperature = 0}, Filters{.top_k = 5}, Filters{.top_p = 0.5}}) {
    expect_reference_reports(logits, {.filters = filters, .edits = leaders.edits()});
  }
  const PenalizedLeaders all(logits, -kInfinity, -kInfinity);
  EXPECT_EQ(draw(logits, {.edits = all.edits()}).status, RowStatus::nothing_left);
}

// A large k starts from a sample of each block. One of these rows has all its leaders in it.
TEST_P(Shortcuts, TopKRecoversFromAMisleadingSample) {
  for (std::size_t place = 0; place < 128; place += 8) {
    std::vector<float> logits = model_like_row(5, 0);
    for (std::size_t i = 0; i < 8; ++i) {
      for (std::size_t block = 0; block < 96; block += 16) logits[block * 128 + place + i] += 20;
    }
    const RowParams params{.filters = {.temperature = 5, .top_k = 200}};
    expect_same_report(Report(GetParam().sample, one_row(logits), params, 0),
                       Report(reference::sample, one_row(logits), params, 0));
  }
}

TEST(ProbabilitySums, MatchPlainLoopsOnEveryTarget) {
  std::mt19937 random(1);
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const std::size_t size : {1, 7, 32, 101}) {
      std::vector<float> p(size), q(size);
      double excess = 0;
      for (std::size_t i = 0; i < size; ++i) {
        p[i] = i % 5 == 1 ? -0.0f : std::generate_canonical<float, 24>(random);
        q[i] = std::generate_canonical<float, 24>(random);
        excess += rejection::excess(p[i], q[i], 0.9);
      }
      EXPECT_NEAR(kernels::sum_probs(p), std::accumulate(p.begin(), p.end(), 0.0), 1e-12);
      EXPECT_NEAR(kernels::sum_excess(p, q, 0.9), excess, 1e-12);
      for (float& value : p) {
        for (const float bad : {-1e-30f, NAN}) {
          const float good = std::exchange(value, bad);
          EXPECT_TRUE(std::isnan(kernels::sum_probs(p)));
          value = good;
        }
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace tokendraw::testing
