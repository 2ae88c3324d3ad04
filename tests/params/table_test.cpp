#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "params/filter_table.h"
#include "tokendraw/error.h"
#include "tokendraw/param_table.h"

namespace tokendraw {
namespace {

// Values that the type itself rules out, in a vocabulary of 100.
template <typename T>
std::vector<T> bad_values() {
  using Kind = GuidedDecoding::Kind;
  if constexpr (std::is_floating_point_v<T>) {
    return {NAN, INFINITY, -INFINITY};
  } else if constexpr (std::is_same_v<T, TokenId>) {
    return {-1, 100};
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return {-1};
  } else if constexpr (std::is_same_v<T, std::string>) {
    return {""};
  } else if constexpr (std::is_enum_v<T>) {
    return {T(-1), T(3)};
  } else if constexpr (std::is_same_v<T, GuidedDecoding>) {
    return {{Kind::regex}, {Kind::choice}, {Kind::json_object, "{}"}, {Kind::regex, "a", {"b"}}};
  } else if constexpr (std::is_same_v<T, std::map<TokenId, double>>) {
    return {{{100, 1.0}}, {{-1, 1.0}}, {{0, NAN}}};
  } else if constexpr (std::is_class_v<T>) {
    std::vector<T> lists;
    for (const auto& item : bad_values<typename T::value_type>()) lists.emplace_back(100, item);
    return lists;
  } else {
    return {};
  }
}

std::string message_for(const SamplingParams& params) {
  try {
    params.validate(100);
  } catch (const InvalidRequest& error) {
    return error.what();
  }
  return "accepted";
}

// The most initialisers that SamplingParams takes.
template <typename... Fields>
constexpr std::size_t field_count() {
  if constexpr (requires { SamplingParams{std::declval<Fields>()..., std::nullopt}; }) {
    return field_count<Fields..., std::nullopt_t>();
  }
  return sizeof...(Fields);
}

TEST(Table, HasOneRowForEachField) {
  std::set<std::string_view> names;
  std::set<const void*> fields;
  const SamplingParams params;
  for (const Parameter& parameter : parameters()) {
    names.insert(parameter.name);
    std::visit([&](auto member) { fields.insert(&(params.*member)); }, parameter.field);
    EXPECT_EQ(find_parameter(parameter.name), &parameter);
  }
  EXPECT_EQ(names.size(), field_count());
  EXPECT_EQ(fields.size(), field_count());
  EXPECT_EQ(find_parameter("sampler_type"), nullptr);
}

TEST(Table, EveryBadValueIsRefusedByName) {
  for (const Parameter& parameter : parameters()) {
    std::visit(
        [&]<typename T>(ParamField<T> member) {
          for (const auto& value : bad_values<T>()) {
            SamplingParams params;
            params.*member = value;
            if constexpr (std::is_same_v<T, std::int64_t>) {
              if (parameter.name.ends_with("_last_n")) params.*member = value - 1;  // -1 is all.
            }
            EXPECT_TRUE(message_for(params).starts_with(std::string(parameter.name) + ": "))
                << parameter.name << ": " << message_for(params);
          }
        },
        parameter.field);
  }
}

TEST(Table, MessagesGiveTheRangeAndTheValue) {
  EXPECT_EQ(message_for({.top_p = 1.5}), "top_p: must be in [0, 1], got 1.5");
  EXPECT_EQ(message_for({.temperature = -0.1}), "temperature: must be at least 0, got -0.1");
  EXPECT_EQ(message_for({.top_p_decay = 0}), "top_p_decay: must be in (0, 1], got 0");
  EXPECT_EQ(message_for({.repetition_penalty = 0}), "repetition_penalty: must be above 0, got 0");
  EXPECT_EQ(message_for({.logprobs = 101}), "logprobs: must be in [0, 100], got 101");
  EXPECT_EQ(message_for({.n = 0}), "n: must be at least 1, got 0");
  EXPECT_EQ(message_for({.end_id = 100}),
            "end_id: token id 100 is outside the vocabulary of 100 tokens");
}

TEST(Table, EachFilterHasOneRow) {
  std::size_t bytes = 0;
  std::set<const void*> fields;
  const Filters neutral;
  for_each_filter([&](auto row) {
    if (fields.insert(&(neutral.*row.filter)).second) bytes += sizeof(neutral.*row.filter);
  });
  EXPECT_EQ(bytes, sizeof(Filters));
  EXPECT_TRUE(is_in_range(neutral) && !is_greedy(neutral));
}

TEST(Table, ACallRefusesWhatNeedsMoreThanItHas) {
  const auto refused = [](const SamplingParams& params, ParamNeeds available) -> std::string {
    try {
      check_needs(params, available, "advice");
    } catch (const InvalidRequest& error) {
      return error.field();
    }
    return "";
  };
  using enum ParamNeeds;
  const SamplingParams params{.top_k = 5, .max_tokens = 3, .stop = {{"x"}}, .cache_salt = "a"};
  EXPECT_EQ(refused(params, row), "max_tokens");
  EXPECT_EQ(refused(params, history), "stop");
  EXPECT_EQ(refused(params, text), "cache_salt");
  EXPECT_EQ(refused(params, model), "");
  const SamplingParams off{.best_of = 1,
                           .repetition_penalty = 1,
                           .no_repeat_ngram_size = 0,
                           .stop = std::vector<std::string>(),
                           .detokenize = false};
  EXPECT_EQ(refused(off, row), "");
}

TEST(Table, SuggestsTheNearestName) {
  const std::vector<std::string_view> names{"top_k", "top_p", "temperature", "max_tokens"};
  EXPECT_EQ(nearest_name("temprature", names), "temperature");
  EXPECT_EQ(nearest_name("max_new_tokens", names), "max_tokens");
}

}  // namespace
}  // namespace tokendraw
