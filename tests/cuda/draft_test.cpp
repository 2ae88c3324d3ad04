// Draft checks give what the CPU's verify_draft gives.

#include "tokendraw/draft.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <utility>

#include "cuda/staging.h"

namespace tokendraw::testing {
namespace {

constexpr std::size_t kSequences = 5, kLength = 3;

// The drafter's logits are the target's with some noise, so that drafts both stand and fall.
struct Drafts {
  Drafts(std::uint32_t seed, std::size_t vocab_size) : size(vocab_size) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal;
    logits.resize(kSequences * (kLength + 1) * size);
    for (float& logit : logits) logit = 3 * normal(random);
    probs.resize(kSequences * kLength * size);
    for (std::uint32_t sequence = 0; sequence < kSequences; ++sequence) {
      const RowParams kinds[] = {{},
                                 {.filters = {.temperature = 0}},
                                 {.filters = {.top_k = 9}},
                                 {.filters = {.top_p = .8}},
                                 {.filters = {.min_p = .1}}};
      RowParams row = kinds[sequence];
      row.seed = seed;
      row.sequence = sequence;
      for (row.position = 0; row.position <= kLength; ++row.position) {
        const float* target = &logits[rows.size() * size];
        rows.push_back(row);
        if (row.position == kLength) continue;
        std::vector<float> own(target, target + size);
        for (float& logit : own) logit += 0.7f * normal(random);
        RowParams drafter = row;
        drafter.probs = std::span(probs).subspan(draft.size() * size, size);
        RowResult result;
        sampler.sample({own.data(), 1, size}, {&drafter, 1}, {&result, 1});
        draft.push_back(result.token);
      }
    }
  }

  void run(bool with_probs, std::size_t blocks_per_row = 2) {
    Staging staging;
    const cuda::DraftBatch batch{staging.input<RowParams>({logits.data(), rows.size(), size}, rows),
                                 staging.params(rows),
                                 kLength,
                                 staging.copy(draft),
                                 staging.copy(lengths),
                                 with_probs ? staging.copy(probs) : nullptr,
                                 staging.output(status, kSequences),
                                 staging.output(accepted, kSequences),
                                 staging.output(tokens, rows.size()),
                                 fallback_token};
    cuda::verify_draft(batch, staging.context(batch, blocks_per_row));
    staging.finish();
  }

  void expect_cpu_result(std::size_t sequence, bool with_probs) {
    const std::size_t length = lengths.empty() ? kLength : lengths[sequence];
    const std::size_t row = sequence * (kLength + 1), start = sequence * kLength;
    DraftResult expected = verify_draft(sampler, {&logits[row * size], length + 1, size}, rows[row],
                                        {&draft[start], length},
                                        {&probs[start * size], with_probs ? length * size : 0});
    if (expected.status != RowStatus::ok) expected.tokens.push_back(fallback_token);
    expected.tokens.resize(kLength + 1, -1);
    EXPECT_EQ(status[sequence], expected.status) << sequence;
    EXPECT_EQ(static_cast<std::size_t>(accepted[sequence]), expected.accepted) << sequence;
    EXPECT_TRUE(std::ranges::equal(std::span(&tokens[row], kLength + 1), expected.tokens))
        << sequence;
  }

  Sampler sampler;
  TokenId fallback_token = -1;
  std::size_t size;
  std::vector<float> logits, probs;
  std::vector<RowParams> rows;
  std::vector<TokenId> draft, tokens;
  std::vector<std::int32_t> lengths, accepted;
  std::vector<RowStatus> status;
};

TEST(Draft, MatchesTheCpu) {
  for (const bool with_probs : {false, true}) {
    int seen[kLength + 1] = {};
    for (std::uint32_t seed = 0; seed < 12; ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      Drafts drafts(seed, 1 + seed * seed * 11);
      if (seed % 4 == 3) drafts.lengths = {2, 0, 3, 1, 2};
      drafts.run(with_probs);
      for (std::size_t i = 0; i < kSequences; ++i) {
        drafts.expect_cpu_result(i, with_probs);
        ++seen[static_cast<std::size_t>(drafts.accepted[i]) % (kLength + 1)];
      }
    }
    for (const int count : seen) EXPECT_GT(count, 0);
  }
}

TEST(Draft, RejectionIsTheSameHoweverRowsAreSplit) {
  for (const std::size_t blocks_per_row : {0, 1, 5}) {
    Drafts drafts(blocks_per_row, 4500 + blocks_per_row);
    drafts.run(true, blocks_per_row);
    for (std::size_t i = 0; i < kSequences; ++i) drafts.expect_cpu_result(i, true);
  }
}

TEST(Draft, ABadRowCountsOnlyOnceItIsReached) {
  for (const bool with_probs : {false, true}) {
    Drafts drafts(1, 200);
    for (std::size_t i = 0; i < kSequences; ++i) drafts.logits[(i * 4 + i % 4) * 200] = NAN;
    drafts.fallback_token = drafts.draft[0];  // Which must not count as accepted.
    drafts.run(with_probs);
    EXPECT_EQ(drafts.status[0], RowStatus::not_finite);
    for (std::size_t i = 0; i < kSequences; ++i) drafts.expect_cpu_result(i, with_probs);
  }
}

TEST(Draft, ABadDraftFailsItsSequenceAlone) {
  for (int fault = 0; fault < 7; ++fault) {
    Drafts drafts(2, 50);
    float* last_probs = &drafts.probs[2 * 50];
    TokenId& last_token = drafts.draft[2];
    if (fault == 0) last_token = 50;
    if (fault == 1) last_token = -1;
    if (fault == 2) last_probs[7] = NAN;
    if (fault == 3) last_probs[7] += 0.1f;
    if (fault == 4) last_probs[(last_token + 1) % 50] += std::exchange(last_probs[last_token], 0);
    if (fault >= 5) drafts.lengths = {fault == 5 ? -1 : 4, 3, 3, 3, 3};
    drafts.fallback_token = fault - 1;
    drafts.run(true);
    EXPECT_EQ(drafts.status[0], RowStatus::bad_params) << fault;
    EXPECT_EQ(drafts.tokens[0], fault - 1);
    EXPECT_EQ(drafts.tokens[1], -1);
    drafts.expect_cpu_result(2, true);
  }
}

}  // namespace
}  // namespace tokendraw::testing
