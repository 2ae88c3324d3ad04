#include "tokendraw/draft.h"

#include <numeric>
#include <random>

#include "decode/toys.h"
#include "kernels/rejection_math.h"

namespace tokendraw::toys {
namespace {

Logits repeated(const Logits& row, std::size_t times) {
  Logits rows;
  for (std::size_t i = 0; i < times; ++i) rows.insert(rows.end(), row.begin(), row.end());
  return rows;
}

DraftResult verify(SequenceState& state, const Model& model, Tokens output, const Tokens& draft) {
  Logits rows = model(output);
  for (const TokenId token : draft) {
    output.push_back(token);
    const Logits row = model(output);
    rows.insert(rows.end(), row.begin(), row.end());
  }
  static Sampler sampler;
  return verify_draft(sampler, view_of(rows, draft.size() + 1), state, draft);
}

void expect_fit(const std::vector<double>& counts, const std::vector<double>& probabilities) {
  const double total = counts[0] + counts[1] + counts[2];
  ASSERT_GT(total, 1000);
  double chi_square = 0;
  for (std::size_t id = 0; id < counts.size(); ++id) {
    const double expected = total * probabilities[id];
    if (expected > 0) chi_square += std::pow(counts[id] - expected, 2) / expected;
    EXPECT_EQ(counts[id] > 0, expected > 0);
  }
  EXPECT_LT(chi_square, 23);  // Passed by chance once in 100,000, at 2 degrees of freedom.
}

// The drafter uses the target's own seed, which is the case that shared noise would get wrong.
void expect_distribution(const Filters& filters, const std::vector<double>& target,
                         double acceptance) {
  constexpr int kTrials = 40'000;
  const Logits q{.1, .1, .8};
  const Logits logits = repeated(logs_of({.5, .3, .2}), 3);
  const Logits probs = repeated(q, 2);
  Sampler sampler;
  std::vector counts(3, std::vector<double>(3));
  double first_accepted = 0;
  for (std::uint64_t seed = 0; seed < kTrials; ++seed) {
    const Tokens draft{draw(logs_of(q), {.seed = seed, .position = 0}).token,
                       draw(logs_of(q), {.seed = seed, .position = 1}).token};
    const DraftResult result =
        verify_draft(sampler, view_of(logits, 3), {.filters = filters, .seed = seed}, draft, probs);
    ASSERT_EQ(result.tokens.size(), result.accepted + 1);
    for (std::size_t i = 0; i < result.tokens.size(); ++i) ++counts[i][result.tokens[i]];
    if (result.accepted > 0) ++first_accepted;
  }
  for (const auto& at_position : counts) expect_fit(at_position, target);
  EXPECT_NEAR(first_accepted / kTrials, acceptance, 0.01);
}

TEST(RejectionSampling, FollowsTheTargetAtEveryPosition) {
  expect_distribution({}, {.5, .3, .2}, 0.4);
}

TEST(RejectionSampling, FollowsTheFilteredTarget) {
  expect_distribution({.min_p = 0.5}, {.625, .375, 0}, 0.2);
  expect_distribution({.top_n_sigma = 2}, {.625, .375, 0}, 0.2);
  expect_distribution({.typical_p = 0.6}, {.625, .375, 0}, 0.2);
}

// Half of the time the target is (0, .6, .4), against which half of the drafts stand.
TEST(RejectionSampling, FollowsBothSidesOfXtcsCoin) {
  expect_distribution({.xtc_probability = 0.5, .xtc_threshold = 0.25}, {.25, .45, .3}, 0.45);
}

TEST(RejectionSampling, ReportsTheLogprobOfTheTokenItChose) {
  Sampler sampler;
  const Logits p{.5, .3, .2};
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    TokenLogprob top;
    const RowParams row{
        .seed = seed, .logprobs = LogprobsMode::processed, .top_logprobs = {&top, 1}};
    const auto [result, accepted] =
        verify_draft_token(sampler, view_of(logs_of(p)), row, 2, Logits{.1, .1, .8});
    EXPECT_EQ(accepted, result.token == 2);
    EXPECT_NEAR(result.logprob, std::log(p.at(result.token)), 1e-5);
    EXPECT_EQ(result.rank, result.token + 1);
    EXPECT_NEAR(top.logprob, std::log(.5), 1e-5);
  }
}

TEST(RejectionSampling, KeepsADraftFromTheTargetItselfAndNeverABannedOne) {
  Sampler sampler;
  const Logits p{.5, .3, .2};
  const TokenEdit ban{.token = 2, .offset = kNever};
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    EXPECT_TRUE(verify_draft_token(sampler, view_of(logs_of(p)), {.seed = seed}, 2, p).accepted);
    const RowParams banning{.seed = seed, .edits = {.tokens = {&ban, 1}}};
    EXPECT_FALSE(verify_draft_token(sampler, view_of(logs_of(p)), banning, 2, p).accepted);
  }
}

TEST(RejectionSampling, ALongRowGivesTheTokenOfAPlainRunningSum) {
  std::mt19937 random(1);
  Logits logits(1700), p(logits.size()), q(logits.size(), 1.0f / 1700);
  for (float& logit : logits) logit = std::generate_canonical<float, 24>(random) * 3;
  std::fill_n(logits.begin() + 500, 600, kNever);
  Sampler sampler;
  int redrawn = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const auto draft = static_cast<TokenId>(random() % logits.size());
    const RowParams row{.seed = seed, .probs = p};
    const TokenId token = verify_draft_token(sampler, view_of(logits), row, draft, q).result.token;

    const double scale =
        std::accumulate(p.begin(), p.end(), 0.0) / std::accumulate(q.begin(), q.end(), 0.0);
    const std::uint64_t key = noise::key(seed, 0, 0);
    std::vector<double> sums(p.size());
    std::ranges::transform(p, q, sums.begin(), [&](float ours, float theirs) {
      return rejection::excess(ours, theirs, scale);
    });
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
    const double place = noise::uniform(key, rejection::kResidualIndex) * sums.back();
    const bool is_rejected = rejection::rejects(key, p[draft], q[draft], scale);
    ASSERT_EQ(token, is_rejected ? std::ranges::upper_bound(sums, place) - sums.begin() : draft);
    redrawn += is_rejected;
  }
  EXPECT_GT(redrawn, 100);
}

TEST(Drafts, BadDraftsAreRefused) {
  const auto refusal = [](TokenId token, const Logits& probs) {
    return refused_field([&] { validate_draft(Tokens{token}, probs, 3); });
  };
  EXPECT_EQ(refusal(3, {}), "draft");
  EXPECT_EQ(refusal(-1, {}), "draft");
  for (const Logits& probs : std::vector<Logits>{
           {.5, .5}, {1, 1, 1}, {1.5, -.5, 0}, {0, .5, .5}, {1, NAN, 0}, {1, INFINITY, 0}}) {
    EXPECT_EQ(refusal(0, probs), "draft");
  }
  Sampler sampler;
  EXPECT_THROW(verify_draft(sampler, view_of(Logits(3)), RowParams(), Tokens{1}),
               std::invalid_argument);
}

TEST(Drafts, ABadRowKeepsTheTokensBeforeIt) {
  Sampler sampler;
  const DraftResult result =
      verify_draft(sampler, view_of({0, 1, NAN, 0}, 2), {.filters = {.temperature = 0}}, Tokens{1});
  EXPECT_EQ(result.status, RowStatus::not_finite);
  EXPECT_EQ(result.tokens, Tokens{1});
}

TEST(Drafts, StopAtEosAndAtTheLengthLimit) {
  const Tokens draft{5, 0, 6, 7};
  const Model model = [&](const Tokens& output) {
    Logits row(8);
    row[draft[output.size() % 4]] = 1;
    return row;
  };
  SequenceState stops({.max_tokens = 3}, {}, {.size = 8, .eos_ids = {0}});
  EXPECT_EQ(verify(stops, model, {}, draft).tokens, (Tokens{5, 0}));
  EXPECT_EQ(stops.ending(), Ending::eos);
  SequenceState runs_out({.max_tokens = 3}, {}, {.size = 8});
  EXPECT_EQ(verify(runs_out, model, {}, draft).tokens, (Tokens{5, 0, 6}));
  EXPECT_EQ(runs_out.ending(), Ending::length);
}

TEST(Drafts, ASeedGivesTheSameTokensWithAndWithoutThem) {
  std::size_t accepted = 0;
  for (std::uint32_t seed = 0; seed < 50; ++seed) {
    const SamplingParams params{.top_p = 0.95,
                                .top_p_decay = 0.99,
                                .seed = seed,
                                .max_tokens = 40,
                                .min_tokens = 20,
                                .frequency_penalty = 0.2,
                                .no_repeat_ngram_size = 4};
    SequenceState plain(params, {}, {.size = 9, .eos_ids = {0}});
    SequenceState drafted = plain.fork();
    const Model model = random_model(9, seed);
    const Tokens expected = generate(plain, model);
    std::mt19937 random(seed);
    Tokens output;
    while (drafted.ending() == Ending::none) {
      Tokens draft(random() % 5);
      for (std::size_t i = 0; i < draft.size(); ++i) {
        draft[i] = random() % 4 ? expected[(output.size() + i) % expected.size()] : 1;
      }
      const DraftResult result = verify(drafted, model, output, draft);
      ASSERT_EQ(result.status, RowStatus::ok);
      output.insert(output.end(), result.tokens.begin(), result.tokens.end());
      accepted += result.accepted;
    }
    EXPECT_EQ(output, expected);
  }
  EXPECT_GT(accepted, 400U);
}

Tokens proposal(const Tokens& text, std::size_t count) {
  NgramDrafter drafter;
  drafter.append(text);
  return drafter.propose(count);
}

TEST(NgramDrafter, CopiesWhatFollowedTheLongestThenLatestMatch) {
  EXPECT_EQ(proposal({1, 2, 3, 7, 8, 9, 2, 3, 6, 1, 2, 3}, 2), (Tokens{7, 8}));
  EXPECT_EQ(proposal({1, 2, 7, 1, 2, 8, 1, 2}, 1), Tokens{8});
}

TEST(NgramDrafter, KeepsToAMatchThatHoldsAndCopiesAreIndependent) {
  NgramDrafter drafter;
  drafter.append(Tokens{8, 1, 2, 3, 4, 5, 9, 1, 2, 3, 4, 6});
  NgramDrafter copy = drafter;
  for (const TokenId token : {8, 1, 2, 3, 4}) drafter.append(token);
  EXPECT_EQ(drafter.propose(1), Tokens{5});
  EXPECT_EQ(drafter.match_length(), 5U);
  for (const TokenId token : {6, 8}) copy.append(token);
  EXPECT_EQ(copy.propose(1), Tokens());
}

TEST(NgramDrafter, ContinuesALoopPastTheEndOfTheText) {
  EXPECT_EQ(proposal({1, 2, 1, 2}, 5), (Tokens{1, 2, 1, 2, 1}));
  EXPECT_EQ(proposal({0, 0, 0}, 2), (Tokens{0, 0}));
}

TEST(NgramDrafter, ProposesNothingWithoutAMatch) {
  EXPECT_EQ(proposal({}, 3), Tokens());
  EXPECT_EQ(proposal({1, 2, 1, 2, 3, 2}, 3), Tokens());
  EXPECT_THROW(NgramDrafter(0, 2), std::invalid_argument);
}

}  // namespace
}  // namespace tokendraw::toys
