// Rows that take the kernel's rarer paths, which random cases seldom reach.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cuda/rows.h"
#include "kernels/backend.h"
#include "kernels/reference/reference.h"

namespace tokendraw::testing {
namespace {

class Paths : public BackendTest {
 protected:
  static void expect_reference_tokens(const std::vector<float>& logits,
                                      std::vector<RowParams> rows) {
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i].logits_row = 0, rows[i].seed = i;
    std::vector<RowResult> got(rows.size()), expected(rows.size());
    GetParam().sample(one_row(logits), rows, got);
    reference::sample(one_row(logits), rows, expected);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      EXPECT_EQ(got[i].status, expected[i].status) << i;
      EXPECT_EQ(got[i].token, expected[i].token) << i;
    }
  }

  static void expect_reference_probs(const std::vector<float>& logits, RowParams row) {
    std::vector<float> got(logits.size()), expected(logits.size());
    RowResult result;
    row.probs = got;
    GetParam().sample(one_row(logits), {&row, 1}, {&result, 1});
    row.probs = expected;
    reference::sample(one_row(logits), {&row, 1}, {&result, 1});
    for (std::size_t i = 0; i < got.size(); ++i) {
      ASSERT_TRUE(std::abs(got[i] - expected[i]) <= 1e-5 * expected[i]) << i;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, Paths, ::testing::ValuesIn(backends()),
                         ::testing::PrintToStringParamName());

TEST_P(Paths, EachStrategyAtFullSize) {
  expect_reference_tokens(normal_logits(128256, 2.2f), {{.filters = {.temperature = 0}},
                                                        {.filters = {.top_k = 50, .top_p = .9}},
                                                        {.filters = {.top_k = 5000, .top_p = .5}},
                                                        {.filters = {.top_p = .3}},
                                                        {.filters = {.min_p = .05}},
                                                        {.filters = {.temperature = 3}}});
}

TEST_P(Paths, LikelyTokensThatShareTiles) {
  const std::vector<std::uint32_t> mask(mask_words(49152), 0xb7e15163);
  expect_reference_tokens(clustered_logits(49152),
                          {{.filters = {.top_k = 50, .top_p = .9}},
                           {.filters = {.temperature = 5, .top_k = 100}},
                           {.filters = {.temperature = 5, .top_k = 1000}},
                           {.filters = {.temperature = 3, .top_k = 1000, .top_p = .8}},
                           {.filters = {.temperature = 5, .top_k = 1025}},
                           {.filters = {.temperature = 2, .top_p = .9, .min_p = .003}},
                           {.filters = {.temperature = 2, .top_p = .9}},
                           {.filters = {.temperature = 5, .top_k = 200}, .edits = {.mask = mask}}});
}

// Rising logits refill the list until it gives up, and ties leave no room in it.
TEST_P(Paths, TopKKeepsExactlyItsTokensHoweverTheListFills) {
  std::vector<float> rising(30000), tied = normal_logits(9000, 1);
  std::iota(rising.begin(), rising.end(), 0.0f);
  for (float& logit : rising) logit *= 1e-4f;
  for (float& logit : tied) logit = std::round(logit * 0.6f);
  for (const auto& logits : {clustered_logits(20000), normal_logits(20000, 1), rising, tied}) {
    for (const std::int64_t top_k : {200, 1024}) {
      expect_reference_probs(logits, {.filters = {.temperature = 4, .top_k = top_k}});
    }
  }
}

TEST_P(Paths, ManyCandidatesFromTilesThatShareThem) {
  const std::vector<float> logits = clustered_logits(20000);
  for (const std::size_t wanted : {100, 1000, 1100}) {
    std::vector<Candidate> got(wanted), expected(wanted);
    const CandidateRow ours{.best = got}, theirs{.best = expected};
    CandidateResult result;
    reference::candidates(one_row(logits), {&theirs, 1}, {&result, 1});
    GetParam().candidates(one_row(logits), {&ours, 1}, {&result, 1});
    ASSERT_EQ(result.count, wanted);
    for (std::size_t i = 0; i < wanted; ++i) ASSERT_EQ(got[i].token, expected[i].token) << i;
  }
}

TEST_P(Paths, MoreTilesThanOneListHolds) {
  std::vector<float> logits = normal_logits(151936, 1);
  std::fill(logits.begin(), logits.begin() + 130000, -INFINITY);
  expect_reference_tokens(
      logits,
      {{.filters = {.top_k = 20}}, {.filters = {.top_k = 400}}, {.filters = {.top_p = .5}}});
}

TEST_P(Paths, TopKLargerThanTheTilesThatHoldTokens) {
  std::vector<float> logits(1280, -INFINITY);
  for (int i = 0; i < 30; ++i) logits[i % 3 * 128 + i] = 0.01f * static_cast<float>(i);
  expect_reference_tokens(logits, std::vector<RowParams>(12, {.filters = {.top_k = 8}}));
}

TEST_P(Paths, ManyEditsOfOneTokenApplyInTurn) {
  std::vector<TokenEdit> edits(600);
  for (int i = 0; i < 600; ++i) edits[i] = {i % 7 == 0 ? 299 : 3, 1.01f, i % 5 * 0.01f};
  const std::vector<float> logits(300, 1);
  std::vector<float> got(300), expected(300);
  draw(logits, {.edits = {.tokens = edits}, .probs = got});
  const RowParams row{.edits = {.tokens = edits}, .probs = expected};
  RowResult result;
  reference::sample(one_row(logits), {&row, 1}, {&result, 1});
  for (const int token : {0, 3, 299}) EXPECT_NEAR(got[token] / expected[token], 1, 2e-6);
}

TEST_P(Paths, ALongSortedListOfEditsIsSharedAmongBlocks) {
  const std::vector<float> logits = normal_logits(1500, 1);
  std::mt19937 random(5);
  // Spread over the row, and crowded around the place where two blocks meet.
  for (const std::uint32_t spread : {1500, 20}) {
    std::vector<TokenEdit> edits(1100);
    for (TokenEdit& edit : edits) {
      edit = {static_cast<TokenId>((502 + random() % spread) % 1500), 1.02f, random() % 9 * 0.01f};
    }
    std::ranges::stable_sort(edits, {}, &TokenEdit::token);
    expect_reference_probs(logits, {.edits = {.tokens = edits}});
  }
}

TEST_P(Paths, TiedCandidatesComeFromTheLowestIds) {
  std::vector<float> logits(3000);
  logits[2999] = 1;
  for (const std::size_t wanted : {5, 700}) {
    std::vector<Candidate> best(wanted);
    const CandidateRow row{.best = best};
    CandidateResult result;
    GetParam().candidates(one_row(logits), {&row, 1}, {&result, 1});
    ASSERT_EQ(result.count, wanted);
    for (std::size_t i = 0; i < wanted; ++i) {
      EXPECT_EQ(best[i].token, static_cast<TokenId>(i == 0 ? 2999 : i - 1));
    }
  }
}

TEST_P(Paths, EachRowOfABatchGetsItsOwnEditsAndReports) {
  constexpr std::size_t kRows = 4, kVocab = 515, kTop = 3;
  std::vector<float> logits = normal_logits(kRows * kVocab, 2);
  logits[kVocab + 9] = NAN;
  const std::vector<std::uint32_t> mask(mask_words(kVocab), 0x0f0f0f0f);
  const std::vector<float> bias = normal_logits(kVocab, 1);
  const std::vector<TokenEdit> edits{{514, 1, 9}, {2, 2, 5}};
  const RowEdits row_edits[kRows] = {{.bias = bias}, {.tokens = edits}, {}, {mask, {}, edits}};
  struct Outputs {
    std::vector<float> probs = std::vector<float>(kRows * kVocab);
    TokenLogprob top[kRows][kTop];
    Candidate best[kRows][kTop];
    RowResult results[kRows];
    CandidateResult candidate_results[kRows];
  };
  const auto run = [&](const auto& sample, const auto& candidates) {
    Outputs out;
    std::vector<RowParams> rows;
    std::vector<CandidateRow> beams;
    for (std::size_t i = 0; i < kRows; ++i) {
      rows.push_back({.filters = {.top_p = .8},
                      .edits = row_edits[i],
                      .logprobs = LogprobsMode::raw,
                      .top_logprobs = out.top[i],
                      .probs = std::span(out.probs).subspan(i * kVocab, kVocab)});
      beams.push_back({.edits = row_edits[i], .best = out.best[i]});
    }
    sample({logits.data(), kRows, kVocab}, rows, std::span(out.results));
    candidates({logits.data(), kRows, kVocab}, beams, std::span(out.candidate_results));
    return out;
  };
  const Outputs got = run(GetParam().sample, GetParam().candidates);
  const Outputs expected = run(reference::sample, reference::candidates);
  for (std::size_t i = 0; i < got.probs.size(); ++i) {
    EXPECT_NEAR(got.probs[i], expected.probs[i], 1e-6);
  }
  for (std::size_t i = 0; i < kRows; ++i) {
    EXPECT_EQ(got.results[i].token, expected.results[i].token);
    EXPECT_EQ(got.results[i].rank, expected.results[i].rank);
    EXPECT_EQ(got.candidate_results[i].status, expected.candidate_results[i].status);
    for (std::size_t j = 0; j < kTop; ++j) {
      EXPECT_EQ(got.top[i][j].token, expected.top[i][j].token);
      EXPECT_EQ(got.best[i][j].token, expected.best[i][j].token);
    }
  }
}

}  // namespace
}  // namespace tokendraw::testing
