#include "tokendraw/explain.h"

#include <gtest/gtest.h>

#include "tokendraw/error.h"

namespace tokendraw {
namespace {

// "value | source | why it has no effect", or "absent".
std::string line(const std::vector<ParamSource>& sources, std::string_view name) {
  for (const Explanation::Value& value : explain(sources, 100).values) {
    if (value.parameter->name == name)
      return value.text + "|" + value.source + "|" + value.no_effect;
  }
  return "absent";
}

TEST(Explain, TheFirstSourceWins) {
  const std::vector<ParamSource> sources{{"request", {.top_p = 0.5}},
                                         {"model", {.temperature = 0.6, .top_p = 0.9}},
                                         {"protocol", {.temperature = 1, .max_tokens = 30}}};
  EXPECT_EQ(explain(sources).strategy, Strategy::top_p);
  EXPECT_EQ(line(sources, "top_p"), "0.5|request|");
  EXPECT_EQ(line(sources, "temperature"), "0.6|model|");
  EXPECT_EQ(line(sources, "max_tokens"), "30|protocol|");
  EXPECT_EQ(line(sources, "top_k"), "off|default|");
  EXPECT_EQ(line(sources, "length_penalty"), "absent");
}

TEST(Explain, SaysWhichValuesHaveNoEffect) {
  const std::vector<ParamSource> greedy{
      {"request", {.temperature = 0, .top_k = 40, .length_penalty = 2}}};
  EXPECT_EQ(explain(greedy).reason, "temperature is 0");
  EXPECT_EQ(line(greedy, "temperature"), "0|request|");
  EXPECT_EQ(line(greedy, "top_k"), "40|request|greedy decoding does not sample");
  EXPECT_EQ(line(greedy, "length_penalty"), "2|request|only beam search uses it");
  EXPECT_EQ(line({{"r", {.seed = 1, .use_beam_search = true}}}, "seed"),
            "1|r|beam search does not sample");
  EXPECT_EQ(line({{"r", {.top_k = 100}}}, "top_k"), "100|r|it keeps the whole vocabulary");
  EXPECT_EQ(line({{"r", {.top_p = 0.9, .top_p_min = 0.1}}}, "top_p_min"),
            "0.1|r|top_p_decay is off");
  EXPECT_EQ(line({{"r", {.top_p = 0.9, .xtc_threshold = 0.2}}}, "xtc_threshold"),
            "0.2|r|xtc_probability is 0");
  EXPECT_EQ(
      line({{"r", {.top_p = 0.9, .xtc_probability = 1, .xtc_threshold = 1}}}, "xtc_probability"),
      "1|r|xtc_threshold is above 0.5");
  EXPECT_EQ(line({{"r", {.typical_p = 0.9, .use_beam_search = true}}}, "typical_p"),
            "0.9|r|beam search does not sample");
}

TEST(Explain, ShowsListsBrieflyAndSafely) {
  const std::vector<std::string> stops{"a\n\x1b\""};
  EXPECT_EQ(line({{"r", {.stop = stops}}}, "stop"), R"(["a\n\x1b\""]|r|)");
  EXPECT_EQ(line({{"r", {.embedding_bias = std::vector<float>(100, 0.1f)}}}, "embedding_bias"),
            "[0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, and 92 more]|r|");
}

TEST(Explain, ChecksTheMergedValues) {
  const std::vector<ParamSource> sources{{"request", {.n = 2}}, {"model", {.top_k = 1}}};
  EXPECT_THROW(explain(sources), InvalidRequest);
}

}  // namespace
}  // namespace tokendraw
