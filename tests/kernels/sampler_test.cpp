#include <hwy/targets.h>

#include <chrono>
#include <random>
#include <thread>

#include "kernels/backend.h"
#include "kernels/random_case.h"
#include "kernels/reference/reference.h"

namespace tokendraw::testing {
namespace {

TEST(Sampler, TestsCoverTheTargetThatDispatchChooses) {
  const std::vector<Backend> all = backends();
  EXPECT_NE(std::ranges::find(all, Sampler::target(), &Backend::name), all.end());
}

TEST(Sampler, ThreadsChangeNothing) {
  constexpr std::size_t kRows = 37, kVocab = 1500;
  std::mt19937 random(2);
  std::vector<float> logits(kRows * kVocab);
  std::ranges::generate(logits, [&] { return std::normal_distribution<float>(0, 2)(random); });

  Sampler alone(1), together(4);
  for (std::uint32_t step = 0; step < 200; ++step) {
    // Now and then the workers fall asleep.
    if (step % 50 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    std::vector<RowParams> rows(step % kRows, {.filters = {.top_p = 0.9}, .position = step});
    std::vector<RowResult> expected(rows.size()), got(rows.size());
    alone.sample({logits.data(), kRows, kVocab}, rows, expected);
    together.sample({logits.data(), kRows, kVocab}, rows, got);
    EXPECT_TRUE(std::ranges::equal(got, expected, {}, &RowResult::token, &RowResult::token));
  }
}

TEST(Sampler, PenaltiesThatDoNotFitAreRefused) {
  const std::vector<float> logits(40), one{-1}, two{-1, -1};
  const std::vector<std::uint32_t> both{1, 1}, past_the_end{0, 1 << 8}, too_short{1};
  for (const Backend& backend : backends()) {
    const auto status = [&](const Penalties& penalties) {
      const RowParams row{.edits = {.penalties = penalties}};
      RowResult result;
      backend.sample(one_row(logits), {&row, 1}, {&result, 1});
      return result.status;
    };
    EXPECT_EQ(status({both, 1, two}), RowStatus::ok);
    for (const Penalties& bad : std::vector<Penalties>{{both, 1, one},
                                                       {both, 0.5, two},
                                                       {past_the_end, 1, one},
                                                       {too_short, 1, one},
                                                       {{}, 1, one}}) {
      EXPECT_EQ(status(bad), RowStatus::bad_params);
    }
  }
}

// With no log-softmax there is no sum to round, so the scores are equal to the last bit.
TEST(Sampler, CandidatesOfANormalizedRowAreItsEditedValues) {
  for (const Backend& backend : backends()) {
    for (int seed = 0; seed < 100; ++seed) {
      RandomCase input(seed);
      const LogitsView logits = input.logits();
      const auto run = [&](const auto& candidates) {
        std::vector<Candidate> best(12);
        const CandidateRow row{.edits = input.params.edits, .best = best, .is_normalized = true};
        CandidateResult result;
        candidates(logits, {&row, 1}, {&result, 1});
        std::vector<std::pair<TokenId, float>> scores;
        for (const Candidate& one : std::span(best).first(result.count)) {
          EXPECT_EQ(one.logprob, kernels::read_logit(logits.data, logits.dtype, one.token));
          scores.emplace_back(one.token, one.score);
        }
        return std::pair(result.status, scores);
      };
      ASSERT_EQ(run(backend.candidates), run(reference::candidates)) << backend.name << seed;
    }
  }
}

TEST(Sampler, AFaultInTheWholeCallThrows) {
  const float logit = 0;
  const RowParams row;
  RowResult result;
  Sampler sampler;
  EXPECT_THROW(sampler.sample({&logit, 1, 1}, {&row, 1}, {}), std::invalid_argument);
  EXPECT_THROW(sampler.sample({&logit, 1, 0}, {&row, 1}, {&result, 1}), std::invalid_argument);
  EXPECT_THROW(sampler.sample({nullptr, 1, 1}, {&row, 1}, {&result, 1}), std::invalid_argument);
}

}  // namespace
}  // namespace tokendraw::testing
