#include <gtest/gtest.h>

#include <map>

#include "tokendraw/error.h"
#include "tokendraw/params.h"

namespace tokendraw {
namespace {

constexpr std::size_t kVocab = 100;

// What a value means to the rules. Each value's role is written by hand, not worked out from it.
enum class Role { unset, neutral, greedy, active };

template <typename T>
using Values = std::vector<std::pair<std::optional<T>, Role>>;

struct Roles {
  Role temperature, top_k, top_p, min_p, decay, beams;

  std::string_view strategy() const {
    using enum Role;
    if (beams == active) return "beam_search";
    for (const Role role : {temperature, top_k, top_p, min_p}) {
      if (role == greedy) return "greedy";
    }
    const bool all_unset = temperature == unset && top_k == unset && top_p == unset;
    if (all_unset && min_p != active && decay != active) return "greedy";
    if (min_p == active) return "min_p";
    if (top_p == active || decay == active) return top_k == active ? "top_k_top_p" : "top_p";
    return top_k == active ? "top_k" : "temperature";
  }
};

struct Combination {
  SamplingParams params;
  Roles roles{};
};

template <typename T>
void cross(std::vector<Combination>& all, std::optional<T> SamplingParams::* field,
           Role Roles::* role, const Values<T>& values) {
  std::vector<Combination> crossed;
  for (Combination combination : all) {
    for (const auto& value : values) {
      std::tie(combination.params.*field, combination.roles.*role) = value;
      crossed.push_back(combination);
    }
  }
  all = std::move(crossed);
}

std::vector<Combination> every_combination() {
  using enum Role;
  using P = SamplingParams;
  constexpr auto kNone = std::nullopt;
  std::vector<Combination> all(1);
  cross(all, &P::temperature, &Roles::temperature,
        {{kNone, unset}, {1, neutral}, {0, greedy}, {1e-300, active}, {0.7, active}});
  cross(all, &P::top_k, &Roles::top_k,
        {{kNone, unset},
         {0, neutral},
         {1, greedy},
         {2, active},
         {99, active},
         {100, neutral},
         {INT64_MAX, neutral}});
  cross(all, &P::top_p, &Roles::top_p,
        {{kNone, unset},
         {1, neutral},
         {0, greedy},
         {1e-300, active},
         {0.9, active},
         {1 - 1e-16, active}});
  cross(all, &P::min_p, &Roles::min_p,
        {{kNone, unset}, {0, neutral}, {1, greedy}, {1e-300, active}, {0.05, active}});
  cross(all, &P::top_p_decay, &Roles::decay, {{kNone, unset}, {1, neutral}, {0.9, active}});
  cross(all, &P::use_beam_search, &Roles::beams,
        {{kNone, unset}, {false, neutral}, {true, active}});
  return all;
}

std::string refused_field(const SamplingParams& params) {
  try {
    params.validate(kVocab);
  } catch (const InvalidRequest& error) {
    return error.field();
  }
  return "";
}

TEST(Strategy, EveryCombinationFollowsTheRules) {
  std::map<std::string_view, int> seen;
  for (auto& [params, roles] : every_combination()) {
    ASSERT_EQ(to_string(params.strategy(kVocab)), roles.strategy());
    ++seen[roles.strategy()];
    const bool is_greedy = roles.strategy() == "greedy";
    ASSERT_EQ(refused_field(params), "");
    params.n = 2;
    ASSERT_EQ(refused_field(params), is_greedy ? "n" : "");
    params.n = 1;
    params.best_of = 2;
    ASSERT_EQ(refused_field(params), is_greedy ? "best_of" : "");
  }
  EXPECT_EQ(seen.size(), 7u);
}

TEST(Strategy, UnsetDiffersFromNeutral) {
  EXPECT_EQ(SamplingParams{}.strategy(), Strategy::greedy);
  EXPECT_EQ(SamplingParams{.seed = 7}.strategy(), Strategy::greedy);
  EXPECT_EQ(SamplingParams{.temperature = 1}.strategy(), Strategy::temperature);
  EXPECT_EQ(SamplingParams{.top_k = 0}.strategy(), Strategy::temperature);
}

TEST(Strategy, ABandFilterSamplesOnlyIfItIsActive) {
  using P = SamplingParams;
  EXPECT_EQ(to_string(P{.top_n_sigma = 1}.strategy()), "top_n_sigma");
  EXPECT_EQ(to_string(P{.typical_p = 0.9}.strategy()), "typical_p");
  EXPECT_EQ(to_string(P{.xtc_probability = 0.5}.strategy()), "xtc");
  for (const P& params : {P{.top_n_sigma = -1},
                          {.top_n_sigma = 0},
                          {.typical_p = 1},
                          {.xtc_probability = 0, .xtc_threshold = 0.2},
                          {.xtc_probability = 1, .xtc_threshold = 0.6},
                          {.temperature = 0, .typical_p = 0.9}}) {
    EXPECT_EQ(refused_field(params), "");
    EXPECT_EQ(params.strategy(), Strategy::greedy);
  }
  EXPECT_EQ((P{.typical_p = 0.9, .use_beam_search = true}.strategy()), Strategy::beam_search);
}

TEST(Validation, FieldsInConflictAreRefused) {
  EXPECT_EQ(refused_field({.temperature = 1, .n = 3, .best_of = 2}), "best_of");
  EXPECT_EQ(refused_field({.max_tokens = 3, .min_tokens = 4}), "min_tokens");
  EXPECT_EQ(refused_field({.max_tokens = 4, .min_tokens = 4}), "");
  EXPECT_EQ(refused_field({.n = 1025, .use_beam_search = true}), "n");
  EXPECT_EQ(refused_field({.n = 1024, .use_beam_search = true}), "");
  EXPECT_EQ(refused_field({.embedding_bias = std::vector<float>(99)}), "embedding_bias");
  EXPECT_EQ(refused_field({.allowed_token_ids = std::vector<TokenId>{}}), "allowed_token_ids");
}

}  // namespace
}  // namespace tokendraw
