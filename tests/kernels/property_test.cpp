#include <numeric>

#include "kernels/backend.h"
#include "kernels/random_case.h"
#include "kernels/reference/reference.h"
#include "kernels/report.h"

namespace tokendraw::testing {
namespace {

class Properties : public BackendTest {
 protected:
  // Returns whether the kept sets differ by rounding at top-p's edge, which is allowed.
  static bool check_against_reference(RandomCase& input) {
    RowParams params = input.params;
    const LogitsView logits = input.logits();
    if (input.below(4) == 0) params.forced_token = input.below(logits.vocab_size);
    const TokenId plain_token = draw_view(logits, params).token;

    params.logprobs = input.below(2) == 0 ? LogprobsMode::raw : LogprobsMode::processed;
    const std::size_t top_size = input.below(3) * input.below(50);
    const Report got(GetParam().sample, logits, params, top_size, GetParam().named_logprobs);
    const Report expected(reference::sample, logits, params, top_size, GetParam().named_logprobs);
    EXPECT_EQ(got.result.status, expected.result.status);
    EXPECT_EQ(got.result.token, plain_token) << "asking for reports changed the draw";
    if (expected.result.status != RowStatus::ok) return false;

    if (got.keeps_all_of(expected) && expected.keeps_all_of(got)) {
      expect_same_report(got, expected);
      return false;
    }
    check_edge(got, logits, params);
    return true;
  }

  // The nucleus must be right but for rounding, and the later filters right on that nucleus.
  static void check_edge(const Report& got, const LogitsView& logits, const RowParams& params) {
    const Filters& filters = params.filters;
    RowParams before = params;
    before.filters.typical_p = 1;
    before.filters.xtc_probability = 0;
    const Report nucleus(GetParam().sample, logits, before, 0);
    before.filters.top_p = filters.top_p * (1 - 1e-6);
    EXPECT_TRUE(nucleus.keeps_all_of(Report(reference::sample, logits, before, 0)));
    before.filters.top_p = std::min(1.0, filters.top_p * (1 + 1e-6));
    EXPECT_TRUE(Report(reference::sample, logits, before, 0).keeps_all_of(nucleus));

    std::vector<std::uint32_t> mask(mask_words(logits.vocab_size));
    for (std::size_t id = 0; id < logits.vocab_size; ++id) {
      mask[id / 32] |= std::uint32_t{nucleus.probs[id] > 0} << id % 32;
    }
    RowParams after = params;
    after.edits.mask = mask;
    after.filters = {.temperature = filters.temperature,
                     .typical_p = filters.typical_p,
                     .xtc_probability = filters.xtc_probability,
                     .xtc_threshold = filters.xtc_threshold};
    const Report expected(reference::sample, logits, after, 0);
    EXPECT_TRUE(got.keeps_all_of(expected) && expected.keeps_all_of(got));
  }
};

INSTANTIATE_TEST_SUITE_P(, Properties, ::testing::ValuesIn(backends()),
                         ::testing::PrintToStringParamName());

TEST_P(Properties, RowsMatchTheReference) {
  const int cases = GetParam().random_cases;
  int on_the_edge = 0;
  for (int seed = 0; seed < cases && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomCase input(seed);
    on_the_edge += check_against_reference(input);
  }
  EXPECT_LE(on_the_edge, 1 + cases / 100);
}

TEST_P(Properties, FullSizeRowsMatchTheReference) {
  for (int seed = 0; seed <= GetParam().random_cases / 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomCase input(seed, seed % 2 == 0 ? 128256 : 50257);
    check_against_reference(input);
  }
}

// Tokens lie so close here that sums in single precision would move an edge by several of them.
TEST_P(Properties, BandsInCrowdedRowsAreTheReferences) {
  std::mt19937 random(3);
  std::vector<float> logits(50257);
  std::ranges::generate(logits, [&] { return std::normal_distribution<float>(100, 0.5)(random); });
  for (const Filters& filters : {Filters{.top_n_sigma = 4.1},
                                 {.typical_p = 0.3},
                                 {.temperature = 0.2, .typical_p = 0.9},
                                 {.xtc_probability = 1, .xtc_threshold = 2e-5}}) {
    const RowParams params{.filters = filters, .logprobs = LogprobsMode::processed};
    expect_same_report(Report(GetParam().sample, one_row(logits), params, 5),
                       Report(reference::sample, one_row(logits), params, 5));
  }
}

TEST_P(Properties, CandidatesMatchTheReference) {
  for (int seed = 0; seed < GetParam().random_cases / 4 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomCase input(seed);
    const LogitsView logits = input.logits();
    const auto run = [&](const auto& candidates, std::vector<Candidate>& best) {
      const CandidateRow row{.edits = input.params.edits, .best = best};
      CandidateResult result;
      candidates(logits, {&row, 1}, {&result, 1});
      best.resize(result.count);
      return result.status;
    };
    const std::size_t wanted = 1 + input.below(seed % 8 == 0 ? 2048 : 20);
    std::vector<Candidate> got(wanted), all(logits.vocab_size);
    ASSERT_EQ(run(GetParam().candidates, got), run(reference::candidates, all));
    ASSERT_EQ(got.size(), std::min(wanted, all.size()));

    // Rounding may swap two scores that all but tie, so each is checked by place and by token.
    std::vector<Candidate> by_token(logits.vocab_size);
    for (const Candidate& candidate : all) by_token[candidate.token] = candidate;
    for (std::size_t i = 0; i < got.size(); ++i) {
      expect_close(got[i].score, all[i].score);
      expect_close(got[i].score, by_token[got[i].token].score);
      expect_close(got[i].logprob, by_token[got[i].token].logprob);
      if (i == 0) continue;
      EXPECT_LT(std::pair(got[i].score, got[i - 1].token),
                std::pair(got[i - 1].score, got[i].token));
    }
  }
}

TEST_P(Properties, StridedAndSharedRowsEqualSingleOnes) {
  constexpr std::size_t kRows = 6, kVocab = 333, kStride = 401;
  std::mt19937 random(1);
  std::vector<float> memory(kRows * kStride, NAN);
  for (std::size_t row = 0; row < kRows; ++row) {
    std::generate_n(&memory[row * kStride], kVocab, [&] { return random() % 1000 * 0.01f; });
  }
  std::vector<RowParams> rows;
  for (std::uint32_t i = 0; i < 20; ++i) {
    rows.push_back({.filters = {.top_k = i % 3 * 20, .top_p = 1 - i % 2 * 0.3}, .seed = i});
    if (i >= kRows) rows.back().logits_row = i % kRows;
  }
  std::vector<RowResult> results(rows.size());
  GetParam().sample({memory.data(), kRows, kVocab, kStride}, rows, results);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i].logits_row.reset();
    EXPECT_EQ(results[i].status, RowStatus::ok);
    EXPECT_EQ(results[i].token,
              draw_view({&memory[i % kRows * kStride], 1, kVocab}, rows[i]).token);
  }
}

}  // namespace
}  // namespace tokendraw::testing
