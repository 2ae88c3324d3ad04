#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "tokendraw/sampler.h"

namespace tokendraw::testing {

// Everything that a row can report.
struct Report {
  RowResult result;
  std::vector<float> probs;
  std::vector<TokenLogprob> top;
  std::vector<TokenLogprob> named;

  template <typename Sample>
  Report(const Sample& sample, const LogitsView& logits, RowParams params, std::size_t top_size,
         std::size_t named_size = 0)
      : probs(logits.vocab_size), top(top_size) {
    params.probs = probs;
    params.top_logprobs = top;
    for (std::size_t i = 0; i < named_size; ++i) {
      named.push_back({.token = static_cast<TokenId>(i * logits.vocab_size / named_size)});
    }
    params.named_logprobs = named;
    sample(logits, {&params, 1}, {&result, 1});
  }

  // Below float32's range a kept token's probability may read as 0.
  bool keeps_all_of(const Report& other) const {
    return std::ranges::equal(probs, other.probs,
                              [](float ours, float theirs) { return ours > 0 || theirs < 1e-30f; });
  }
};

inline void expect_close(float got, float expected) {
  if (got != expected) {
    EXPECT_NEAR(got, expected, 1e-5 * (1 + std::abs(expected)));
  }
}

inline void expect_same_report(const Report& got, const Report& expected) {
  EXPECT_EQ(got.result.token, expected.result.token);
  EXPECT_EQ(got.result.rank, expected.result.rank);
  expect_close(got.result.logprob, expected.result.logprob);
  EXPECT_TRUE(std::ranges::equal(got.probs, expected.probs, [](float ours, float theirs) {
    return std::abs(ours - theirs) <= 3e-5f * theirs + 1e-30f;
  }));
  ASSERT_EQ(got.result.top_count, expected.result.top_count);
  for (std::size_t i = 0; i < got.result.top_count; ++i) {
    EXPECT_EQ(got.top[i].token, expected.top[i].token);
    EXPECT_EQ(got.top[i].kept, expected.top[i].kept);
    expect_close(got.top[i].logprob, expected.top[i].logprob);
  }
  for (std::size_t i = 0; i < got.named.size(); ++i) {
    EXPECT_EQ(got.named[i].kept, expected.named[i].kept);
    expect_close(got.named[i].logprob, expected.named[i].logprob);
  }
}

}  // namespace tokendraw::testing
