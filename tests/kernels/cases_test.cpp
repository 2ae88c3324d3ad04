#include <array>
#include <cfloat>
#include <cmath>

#include "kernels/backend.h"
#include "kernels/noise.h"
#include "kernels/row_math.h"

namespace tokendraw::testing {
namespace {

using kernels::kInfinity;

class Drawing : public BackendTest {
 protected:
  static void expect_probs(std::vector<float> probs, RowParams params,
                           const std::vector<float>& expected) {
    for (float& value : probs) value = std::log(value);
    std::vector<float> got(probs.size(), -1);
    params.probs = got;
    for (params.seed = 0; params.seed < 20; ++params.seed) {
      const RowResult result = draw(probs, params);
      ASSERT_EQ(result.status, RowStatus::ok);
      EXPECT_GT(expected[result.token], 0);
    }
    for (std::size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(got[i], expected[i], 1e-6) << i;
  }
};

INSTANTIATE_TEST_SUITE_P(, Drawing, ::testing::ValuesIn(backends()),
                         ::testing::PrintToStringParamName());

TEST_P(Drawing, SeededTokensIgnoreNeighboursAndSlot) {
  const std::vector<float> logits(8 * 3, 1.5f);
  std::vector<TokenId> tokens;
  for (std::uint32_t position = 0; position < 32; ++position) {
    const RowParams seeded{.seed = 5, .position = position};
    tokens.push_back(draw_view({logits.data(), 1, 8}, seeded).token);

    std::array<RowParams, 3> rows{
        {{.seed = position}, {.filters = {.temperature = 0}}, {.filters = {.top_p = 0.5}}}};
    rows[position % 3] = seeded;
    std::array<RowResult, 3> results;
    GetParam().sample({logits.data(), 3, 8}, rows, results);
    EXPECT_EQ(results[position % 3].token, tokens.back());
  }
  // Users keep seeds, so the noise is part of the interface.
  const std::vector<TokenId> expected{2, 7, 4, 3, 6, 6, 3, 3, 5, 1, 6, 6, 7, 3, 1, 2,
                                      5, 1, 1, 5, 3, 2, 7, 0, 4, 3, 4, 5, 1, 7, 1, 4};
  EXPECT_EQ(tokens, expected);
}

// The seed whose key gives the first block these random bits. Each step of the mixer can be undone.
std::uint64_t seed_for_block_bits(std::uint64_t bits) {
  const auto inverse = [](std::uint64_t odd) {
    std::uint64_t guess = odd;
    for (int i = 0; i < 5; ++i) guess *= 2 - odd * guess;
    return guess;
  };
  const auto unshift = [](std::uint64_t z, int shift) { return z ^ z >> shift ^ z >> 2 * shift; };
  for (int i = 0; i < 3; ++i) {
    bits = unshift(bits, 31) * inverse(noise::kSecondMultiplier);
    bits = unshift(bits, 27) * inverse(noise::kFirstMultiplier);
    bits = unshift(bits, 30) - noise::kStep;
  }
  return bits;
}

TEST_P(Drawing, ExtremeRandomBitsNeverPickAnImpossibleToken) {
  for (const std::uint64_t bits : {std::uint64_t{0}, std::uint64_t{2}, ~std::uint64_t{0}}) {
    const std::uint64_t seed = seed_for_block_bits(bits);
    ASSERT_EQ(noise::bits(noise::key(seed, 0, 0), 0), bits);
    EXPECT_EQ(draw({-kInfinity, 0, -1000, -kInfinity}, {.seed = seed}).token, 1);
  }
}

TEST_P(Drawing, TinyTopPKeepsTheBest) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    for (const double top_p : {0.0, 1e-9, 1e-300}) {
      EXPECT_EQ(
          draw({1, 3, 2}, {.filters = {.temperature = 0.7, .top_p = top_p}, .seed = seed}).token,
          1);
    }
  }
}

TEST_P(Drawing, GreedyTiesGoToTheLowerId) {
  EXPECT_EQ(draw({0, 4, 4, 1}, {.filters = {.top_k = 1}}).token, 1);
  std::vector<float> logits(2000);
  logits[7] = logits[1024] = 4;
  EXPECT_EQ(draw(logits, {.filters = {.top_k = 1}}).token, 7);
  EXPECT_EQ(draw({-1, -0.0f, 0.0f}, {.filters = {.temperature = 0}}).token, 1);
}

TEST_P(Drawing, ABadRowFailsAlone) {
  const std::vector<float> logits{0, 9,         0, NAN,        NAN,        NAN,
                                  0, kInfinity, 0, -kInfinity, -kInfinity, -kInfinity};
  const std::array<RowParams, 5> rows{{{.filters = {.temperature = 0}}}};
  std::array<RowResult, 5> results;
  GetParam().sample({logits.data(), 4, 3}, rows, results);
  EXPECT_EQ(results[0].status, RowStatus::ok);
  EXPECT_EQ(results[0].token, 1);
  EXPECT_EQ(results[1].status, RowStatus::not_finite);
  EXPECT_EQ(results[1].token, -1);
  EXPECT_EQ(results[2].status, RowStatus::not_finite);
  EXPECT_EQ(results[3].status, RowStatus::nothing_left);
  EXPECT_EQ(results[4].status, RowStatus::bad_params);  // There is no fifth row of logits.
}

TEST_P(Drawing, ValuesOutOfRangeAreRefused) {
  const std::vector<float> logits(40);
  const std::uint32_t short_mask = 1;
  std::array<float, 3> short_row{};
  for (const RowParams& params : std::vector<RowParams>{{.filters = {.temperature = -1}},
                                                        {.filters = {.temperature = NAN}},
                                                        {.filters = {.temperature = kInfinity}},
                                                        {.filters = {.top_k = -1}},
                                                        {.filters = {.top_p = 1.5}},
                                                        {.filters = {.top_p = NAN}},
                                                        {.filters = {.min_p = -0.1}},
                                                        {.filters = {.top_n_sigma = NAN}},
                                                        {.filters = {.typical_p = 0}},
                                                        {.filters = {.xtc_probability = 1.5}},
                                                        {.filters = {.xtc_threshold = -0.1}},
                                                        {.edits = {.mask = {&short_mask, 1}}},
                                                        {.edits = {.bias = short_row}},
                                                        {.forced_token = 40},
                                                        {.forced_token = -1},
                                                        {.probs = short_row}}) {
    EXPECT_EQ(draw(logits, params).status, RowStatus::bad_params);
  }
  for (const TokenEdit& edit :
       std::vector<TokenEdit>{{40}, {-1}, {0, 0}, {0, NAN}, {0, 1, NAN}, {0, 1, kInfinity}}) {
    EXPECT_EQ(draw(logits, {.edits = {.tokens = {&edit, 1}}}).status, RowStatus::bad_params);
  }
}

TEST_P(Drawing, FiltersRenormaliseInOrder) {
  expect_probs({.4, .3, .2, .1}, {.filters = {.top_k = 2, .top_p = .5}}, {1, 0, 0, 0});
  expect_probs({.5, .3, .1, .06, .04}, {.filters = {.top_p = .6, .min_p = .5}}, {1, 0, 0, 0, 0});
  expect_probs({.5, .3, .2}, {.filters = {.top_k = 3, .top_p = .6}}, {.625, .375, 0});
}

TEST_P(Drawing, TiedTokensStayTogether) {
  expect_probs({.4, .25, .25, .1}, {.filters = {.top_k = 2}}, {.4 / .9, .25 / .9, .25 / .9, 0});
  expect_probs({.25, .25, .25, .25}, {.filters = {.top_p = .1}}, {.25, .25, .25, .25});
}

TEST_P(Drawing, TopNSigmaMeasuresTheFiniteEditedLogits) {
  // The finite logits are 0, -1, -2 and -3 times log(2), so sigma is 1.118 of that.
  const std::vector<float> row{8, 0, 4, 2, 1};
  expect_probs(row, {.filters = {.top_n_sigma = .85}}, {1, 0, 0, 0, 0});
  expect_probs(row, {.filters = {.top_n_sigma = .9}}, {2. / 3, 0, 1. / 3, 0, 0});
  expect_probs(row, {.filters = {.temperature = .5, .top_n_sigma = .9}}, {.8, 0, .2, 0, 0});
  expect_probs(row, {.filters = {.top_k = 2, .top_n_sigma = .9}}, {2. / 3, 0, 1. / 3, 0, 0});
  const std::uint32_t all_but_last = 0b01111;
  expect_probs(row, {.filters = {.top_n_sigma = .9}, .edits = {.mask = {&all_but_last, 1}}},
               {1, 0, 0, 0, 0});
  expect_probs({.7, .3}, {.filters = {.top_n_sigma = 2}}, {.7, .3});
}

TEST_P(Drawing, TypicalPGrowsFromTheEntropy) {
  // The entropy is -log(.278), so the order is .3, .2, .4, .1.
  const std::vector<float> row{.4, .3, .2, .1};
  expect_probs(row, {.filters = {.typical_p = .25}}, {0, 1, 0, 0});
  expect_probs(row, {.filters = {.typical_p = .45}}, {0, .6, .4, 0});
  expect_probs(row, {.filters = {.typical_p = .55}}, {4. / 9, 3. / 9, 2. / 9, 0});
  // After top-p the entropy is that of 4/7 and 3/7, and nearer the first.
  expect_probs(row, {.filters = {.top_p = .6, .typical_p = .25}}, {1, 0, 0, 0});
  expect_probs({.4, .25, .25, .1}, {.filters = {.typical_p = .01}}, {0, .5, .5, 0});
}

TEST_P(Drawing, XtcLeavesTheLeastLikelyTopChoice) {
  const auto xtc = [](double threshold, std::int64_t top_k = 0) {
    return RowParams{.filters = {.top_k = top_k, .xtc_probability = 1, .xtc_threshold = threshold}};
  };
  const std::vector<float> row{.4, .3, .2, .1};
  expect_probs(row, xtc(.15), {0, 0, 2. / 3, 1. / 3});
  expect_probs(row, xtc(.35), row);
  expect_probs(row, xtc(.45), row);
  expect_probs(row, xtc(.35, 2), {0, 1, 0, 0});
  expect_probs({.4, .3, .2, .1, 0}, xtc(0), {0, 0, 0, 1, 0});
  expect_probs({.4, .25, .25, .1}, xtc(.2), {0, .25 / .6, .25 / .6, .1 / .6});
}

TEST_P(Drawing, FiltersThatAreOffChangeNothing) {
  const std::vector<float> row{.4, .3, .2, .1};
  expect_probs(row, {.filters = {.top_n_sigma = -1, .xtc_threshold = .15}}, row);
  expect_probs(row, {.filters = {.xtc_probability = 1, .xtc_threshold = .6}}, row);
  expect_probs(row, {.filters = {.temperature = 0, .typical_p = .1, .xtc_probability = 1}},
               {1, 0, 0, 0});
}

TEST_P(Drawing, ADroppedTopChoiceIsReportedAsCut) {
  const std::vector<float> logits{std::log(.5f), std::log(.3f), std::log(.15f), std::log(.05f)};
  std::array<TokenLogprob, 4> top;
  RowParams params{.filters = {.xtc_probability = 1},
                   .forced_token = 0,
                   .logprobs = LogprobsMode::raw,
                   .top_logprobs = top};
  RowResult result = draw(logits, params);
  EXPECT_NEAR(result.logprob, logits[0], 1e-6);
  EXPECT_EQ(result.rank, 1);
  ASSERT_EQ(result.top_count, 4u);
  for (const TokenLogprob& entry : top) EXPECT_EQ(entry.kept, entry.token >= 2);

  params.logprobs = LogprobsMode::processed;
  result = draw(logits, params);
  EXPECT_EQ(result.logprob, -kInfinity);
  EXPECT_EQ(result.rank, 3);
  ASSERT_EQ(result.top_count, 2u);
  EXPECT_EQ(top[0].token, 2);
  EXPECT_NEAR(top[0].logprob, std::log(.75), 1e-6);
}

TEST_P(Drawing, BandsSurviveExtremeValues) {
  const std::vector<float> logits{-FLT_MAX, FLT_MAX, 0, -kInfinity, FLT_MAX / 2};
  const auto kept = [&](const Filters& filters) {
    std::vector<float> probs(logits.size());
    EXPECT_GT(probs.at(draw(logits, {.filters = filters, .probs = probs}).token), 0);
    std::string ids;
    for (std::size_t id = 0; id < probs.size(); ++id)
      ids += probs[id] > 0 ? std::to_string(id) : "";
    return ids;
  };
  EXPECT_EQ(kept({.temperature = DBL_MAX, .top_n_sigma = 1}), "14");
  EXPECT_EQ(kept({.temperature = DBL_MAX, .top_n_sigma = DBL_MAX}), "0124");
  EXPECT_EQ(kept({.temperature = DBL_MAX, .top_n_sigma = DBL_MIN}), "1");
  EXPECT_EQ(kept({.temperature = DBL_MAX, .typical_p = .4}), "24");
  EXPECT_EQ(kept({.temperature = DBL_MAX, .typical_p = DBL_MIN}), "2");
  EXPECT_EQ(kept({.temperature = DBL_MAX, .typical_p = 1 - DBL_EPSILON}), "0124");
  EXPECT_EQ(kept({.temperature = DBL_TRUE_MIN, .typical_p = .9}), "1");
  EXPECT_EQ(kept({.temperature = DBL_TRUE_MIN, .xtc_probability = 1}), "1");
  EXPECT_EQ(kept({.temperature = DBL_TRUE_MIN, .xtc_probability = 1, .xtc_threshold = 0}), "0");
}

TEST_P(Drawing, ADrawOnTheNucleusEdgeAgreesWithItsDistribution) {
  const std::vector<float> logits{std::log(.5f), std::log(.25f), std::log(.125f), std::log(.125f)};
  std::vector<float> probs(4);
  for (const double top_p : {.5, .75}) {
    for (std::uint64_t seed = 0; seed < 40; ++seed) {
      EXPECT_GT(
          probs[draw(logits, {.filters = {.top_p = top_p}, .seed = seed, .probs = probs}).token],
          0);
    }
  }
}

TEST_P(Drawing, IdsThatTheTokenizerLacksAreMasked) {
  const std::uint32_t four_ids = 0b1111;
  EXPECT_EQ(
      draw({0, 2, 1, 0, 9, 9}, {.filters = {.temperature = 0}, .edits = {.mask = {&four_ids, 1}}})
          .token,
      1);
}

TEST_P(Drawing, ExtremeTemperaturesDoNotOverflow) {
  const std::vector<float> logits{-FLT_MAX, FLT_MAX, -kInfinity, 1e38};
  std::vector<float> probs(4);
  for (const double temperature : {5e-324, 1e-45, 1e-6, 1.0}) {
    EXPECT_EQ(
        draw(logits, {.filters = {.temperature = temperature, .top_p = .9}, .probs = probs}).token,
        1);
    EXPECT_EQ(probs, (std::vector<float>{0, 1, 0, 0}));
  }
  EXPECT_NE(draw(logits, {.filters = {.temperature = 1e300}, .probs = probs}).token, 2);
  EXPECT_NEAR(probs[0], 1.0 / 3, 1e-6);
  EXPECT_EQ(probs[2], 0);
}

TEST_P(Drawing, EditsApplyInOrder) {
  const std::vector<TokenEdit> edits{{0, 1, -3}, {0, 2, 0}, {1, 2, -1}, {2, 1, -kInfinity}};
  std::vector<float> probs(3);
  draw({2, 4, 9}, {.edits = {.tokens = edits}, .probs = probs});  // Now -2, 1 and banned.
  EXPECT_NEAR(probs[0], 1 / (1 + std::exp(3.0)), 1e-6);
  EXPECT_EQ(probs[2], 0);
}

TEST_P(Drawing, TopLogprobsAreFiniteAndMarkWhatWasCut) {
  std::array<TokenLogprob, 3> top;
  RowParams params{.filters = {.top_p = .5}, .logprobs = LogprobsMode::raw, .top_logprobs = top};
  const RowResult result = draw({std::log(.25f), -kInfinity, std::log(.75f)}, params);
  EXPECT_EQ(result.rank, 1);
  ASSERT_EQ(result.top_count, 2u);
  EXPECT_NEAR(top[1].logprob, std::log(.25), 1e-6);
  EXPECT_TRUE(top[0].kept);
  EXPECT_FALSE(top[1].kept);
}

TEST_P(Drawing, HalfPrecisionValuesAreReadExactly) {
  // 1, -infinity, the least subnormal and -2, repeated so that vectors read them too.
  std::vector<std::uint16_t> halves;
  for (int i = 0; i < 50; ++i) halves.insert(halves.end(), {0x3c00, 0xfc00, 0x0001, 0xc000});
  const LogitsView logits{halves.data(), 1, 200, 200, DType::float16};
  std::vector<float> probs(200);
  draw_view(logits, {.probs = probs});
  EXPECT_NEAR(probs[0] / probs[2], std::exp(1.0), 1e-5);
  EXPECT_NEAR(probs[198] / probs[199], std::exp(2.0), 1e-5);
  EXPECT_EQ(probs[1], 0);
  draw_view(logits, {.filters = {.temperature = 1e30}, .probs = probs});
  EXPECT_EQ(probs[1], 0);
  for (const std::uint16_t bad : {0x7c00, 0x7e00, 0xfe00}) {
    halves[5] = bad;
    EXPECT_EQ(draw_view(logits, {}).status, RowStatus::not_finite);
  }
}

}  // namespace
}  // namespace tokendraw::testing
