#include "engine/rig.h"

namespace tokendraw::test {
namespace {

struct NamedLogprobs : ::testing::Test {
  // Checks the second token's `top` for these ids, with these probabilities.
  LogprobRecord expect_top(Request request, const Tokens& ids, const std::vector<float>& probs) {
    request.prompt = Tokens{0};
    request.params.max_tokens = 2;
    const LogprobRecord record = rig.run(std::move(request)).outputs.at(0).logprobs.at(1);
    Tokens got;
    for (const TokenLogprob& entry : record.top) {
      EXPECT_NEAR(std::exp(entry.logprob), probs.at(got.size()), 1e-5) << entry.token;
      got.push_back(entry.token);
    }
    EXPECT_EQ(got, ids);
    return record;
  }

  Rig rig{letters(4), [](const Context&, std::span<float> row) {
            std::ranges::copy(logs({0.4, 0.3, 0.2, 0.1}), row.begin());
          }};
};

TEST_F(NamedLogprobs, FollowTheTopOnesInTheOrderGivenAndOnceEach) {
  const Tokens ids{3, 0, 2, 3};
  EXPECT_EQ(
      expect_top({.params = {.logprob_token_ids = ids}}, {3, 0, 2}, {0.1, 0.4, 0.2}).named_count,
      3U);
  const Request with_top{.params = {.logprobs = 2, .logprob_token_ids = ids}};
  EXPECT_EQ(expect_top(with_top, {0, 1, 3, 2}, {0.4, 0.3, 0.1, 0.2}).named_count, 2U);
}

TEST_F(NamedLogprobs, AreRawOrProcessedAsAsked) {
  Request request{.params = {.top_k = 3,
                             .logit_bias = {{{1, std::log(4.0 / 3)}}},
                             .logprob_token_ids = Tokens{3, 1}}};
  const LogprobRecord raw = expect_top(request, {3, 1}, {0.1, 0.3});
  EXPECT_FALSE(raw.top.at(0).kept);
  EXPECT_TRUE(raw.top.at(1).kept);
  request.params.logprobs_mode = LogprobsMode::processed;
  EXPECT_EQ(expect_top(request, {3, 1}, {0, 0.4}).top.at(0).logprob, -kInf);
  request.draft = Draft{{1, 1}, {0, 1, 0, 0, 0, 1, 0, 0}};
  expect_top(request, {3, 1}, {0, 0.4});
}

TEST_F(NamedLogprobs, RawOnesAreFromBeforeTheLogitsProcessors) {
  const Request request{.params = {.temperature = 1, .logprob_token_ids = Tokens{3, 1}},
                        .logits_processors = {[](auto, auto, auto logits) { logits[3] = -kInf; }}};
  const LogprobRecord record = expect_top(request, {3, 1}, {0.1, 0.3});
  EXPECT_FALSE(record.top.at(0).kept);
  EXPECT_TRUE(record.top.at(1).kept);
}

TEST_F(NamedLogprobs, ComeWithBeamsToo) {
  Request request{.params = {.n = 2,
                             .logit_bias = {{{1, std::log(0.5)}}},
                             .allowed_token_ids = Tokens{0, 1, 2},
                             .logprob_token_ids = Tokens{3, 1},
                             .use_beam_search = true}};
  expect_top(request, {3, 1}, {0.1, 0.3});
  request.params.logprobs_mode = LogprobsMode::processed;
  expect_top(request, {3, 1}, {0, 0.15});
}

TEST_F(NamedLogprobs, HaveALimit) {
  EXPECT_EQ(rig.refused({.logprob_token_ids = Tokens(kMaxLogprobTokenIds)}), "accepted");
  EXPECT_EQ(rig.refused({.logprob_token_ids = Tokens(kMaxLogprobTokenIds + 1)}),
            "logprob_token_ids");
  EXPECT_EQ(rig.refused({.logprob_token_ids = Tokens{4}}), "logprob_token_ids");
}

}  // namespace
}  // namespace tokendraw::test
