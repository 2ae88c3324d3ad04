// Holds the filters to libllama's own samplers.
#include <random>

#include "kernels/backend.h"
#include "llama_chain.h"

namespace tokendraw::testing {
namespace {

// A few likely tokens over a tail, with some banned.
std::vector<float> peaked_row(std::uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(-3, 2);
  std::vector<float> logits(100 + random() % 2000);
  for (float& logit : logits)
    logit = seed % 3 == 0 && random() % 4 == 0 ? -INFINITY : normal(random);
  for (int i = 0; i < 12; ++i) logits[random() % logits.size()] = 9 + normal(random) / 2;
  return logits;
}

class LikeLibllama : public BackendTest {
 protected:
  static void expect_same_distributions(const Filters& filters) {
    int rows_cut = 0;
    for (std::uint32_t seed = 0; seed < 30; ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      const std::vector<float> logits = peaked_row(seed);
      std::vector<float> got(logits.size()), expected(logits.size());
      const RowParams params{.filters = filters, .seed = seed, .probs = got};
      ASSERT_EQ(draw(logits, params).status, RowStatus::ok);
      bench::LlamaChain chain(params);
      for (const llama_token_data& token : chain.sample_row(one_row(logits), 0)) {
        expected[token.id] = token.p;
      }
      bool is_cut = false;
      for (std::size_t id = 0; id < logits.size(); ++id) {
        ASSERT_NEAR(got[id], expected[id], 1e-4 * expected[id]) << id;
        is_cut |= got[id] == 0 && logits[id] > -INFINITY;
      }
      rows_cut += is_cut;
    }
    EXPECT_GT(rows_cut, 10);
  }
};

INSTANTIATE_TEST_SUITE_P(, LikeLibllama, ::testing::ValuesIn(backends()),
                         ::testing::PrintToStringParamName());

TEST_P(LikeLibllama, TopNSigma) {
  expect_same_distributions({.top_n_sigma = 1});
  expect_same_distributions({.temperature = 2, .top_n_sigma = 4.5});
  expect_same_distributions({.temperature = 2, .top_k = 30, .top_p = 0.9, .top_n_sigma = 4});
}

TEST_P(LikeLibllama, Xtc) {
  expect_same_distributions({.xtc_probability = 1});
  expect_same_distributions({.temperature = 2, .xtc_probability = 1, .xtc_threshold = 0.01});
  expect_same_distributions({.top_k = 5, .xtc_probability = 1, .xtc_threshold = 0.15});
}

TEST_P(LikeLibllama, AllInTheirOrder) {
  expect_same_distributions({.temperature = 1.5,
                             .top_k = 60,
                             .top_p = 0.98,
                             .min_p = 0.001,
                             .top_n_sigma = 5,
                             .typical_p = 0.8,
                             .xtc_probability = 1});
}

}  // namespace
}  // namespace tokendraw::testing
