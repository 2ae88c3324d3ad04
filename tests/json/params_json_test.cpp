#include "json/params_json.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "json/refusal.h"

namespace tokendraw {
namespace {

using test::refusal;
using testing::StartsWith;

SamplingParams read_params(std::string_view text) { return params_from_json(parse_json(text)); }

// Values of every shape, and for each type of field the ones that it takes.
const std::vector<std::string> kShapes{
    "true", "1",     "0.5",      "1.0",   R"("1")",       R"("processed")",
    "[1]",  "[0.1]", R"(["a"])", "[[1]]", R"({"1":0.5})", R"({"regex":"a"})"};

const std::map<std::string, std::vector<std::string>> kShapesTaken{
    {"boolean", {"true"}},
    {"number", {"1", "0.5", "1.0"}},
    {"integer", {"1", "1.0"}},
    {"64-bit integer", {"1", "1.0"}},
    {"string", {R"("1")", R"("processed")"}},
    {"token id", {"1", "1.0"}},
    {"list of token ids", {"[1]"}},
    {"list of token id lists", {"[1]", "[[1]]"}},
    {"list of integers", {"[1]"}},
    {"list of numbers", {"[1]", "[0.1]"}},
    {"list of strings", {R"("1")", R"("processed")", R"(["a"])"}},
    {"map of token ids to numbers", {R"({"1":0.5})"}},
    {find_parameter("logprobs_mode")->type_text(), {R"("processed")"}},
    {find_parameter("early_stopping")->type_text(), {"true", "1", "1.0"}},
    {find_parameter("guided_decoding")->type_text(), {R"({"regex":"a"})"}},
};

TEST(ParamsJson, EachParameterTakesItsOwnTypeAndNoOther) {
  for (const Parameter& parameter : parameters()) {
    const std::string name(parameter.name);
    std::vector<std::string> taken;
    for (const std::string& shape : kShapes) {
      SCOPED_TRACE(name + " = " + shape);
      SamplingParams params;
      const std::string outcome =
          refusal([&] { params = read_params("{\"" + name + "\":" + shape + "}"); });
      if (outcome != "accepted") {
        EXPECT_THAT(outcome, StartsWith(name + ": "));
        continue;
      }
      taken.push_back(shape);
      EXPECT_TRUE(parameter.is_set(params));
      EXPECT_EQ(to_json(params).size(), 1);
      EXPECT_TRUE(read_params(dump_json(to_json(params))) == params);
      set_param(params, parameter, nullptr);
      EXPECT_TRUE(params == SamplingParams{});
    }
    EXPECT_EQ(taken, kShapesTaken.at(parameter.type_text())) << name;
  }
}

TEST(ParamsJson, ValuesArriveAsSent) {
  const std::string text =
      R"({"temperature":0.8,"top_k":40,"logit_bias":{"2":-1.5,"10":3.0},"embedding_bias":[0.1],)"
      R"("bad_token_ids":[[1,2],[3]],"stop":["a","b"],"ignore_eos":false})";
  const SamplingParams expected{.temperature = 0.8,
                                .top_k = 40,
                                .logit_bias = {{{2, -1.5}, {10, 3}}},
                                .embedding_bias = {{0.1F}},
                                .bad_token_ids = {{{1, 2}, {3}}},
                                .stop = std::vector<std::string>{"a", "b"},
                                .ignore_eos = false};
  EXPECT_TRUE(read_params(text) == expected);
  EXPECT_EQ(dump_json(to_json(expected)), text);
}

TEST(ParamsJson, SeedIsAny64BitInteger) {
  EXPECT_EQ(read_params(R"({"seed":-1})").seed, UINT64_MAX);
  EXPECT_EQ(read_params(R"({"seed":-1.0})").seed, UINT64_MAX);
  EXPECT_EQ(read_params(R"({"seed":18446744073709551615})").seed, UINT64_MAX);
  EXPECT_EQ(read_params(R"({"seed":-9223372036854775808})").seed, std::uint64_t{1} << 63);
}

TEST(ParamsJson, EarlyStoppingHasThreeModes) {
  using enum EarlyStopping;
  const std::map<std::string, EarlyStopping> modes{{"0", heuristic}, {"false", heuristic},
                                                   {"1", at_once},   {"true", at_once},
                                                   {"2", never},     {R"("never")", never}};
  for (const auto& [text, mode] : modes) {
    EXPECT_EQ(read_params(R"({"early_stopping":)" + text + "}").early_stopping, mode) << text;
  }
}

TEST(ParamsJson, ReadsEachKindOfGuide) {
  using enum GuidedDecoding::Kind;
  const std::map<std::string, GuidedDecoding> guides{
      {R"({"json":{"properties":{"z":{},"a":{}}}})", {json, R"({"properties":{"z":{},"a":{}}})"}},
      {R"({"json":"{ }","regex":null,"json_object":false})", {json, "{ }"}},
      {R"({"json_object":true})", {json_object}},
      {R"({"grammar":"root ::= x"})", {grammar, "root ::= x"}},
      {R"({"choice":["a","b"]})", {choice, "", {"a", "b"}}},
      {R"({"structural_tag":{"triggers":[]}})", {structural_tag, R"({"triggers":[]})"}},
  };
  for (const auto& [text, guide] : guides) {
    const SamplingParams params = read_params(R"({"guided_decoding":)" + text + "}");
    EXPECT_TRUE(params.guided_decoding == guide) << text;
    EXPECT_TRUE(params_from_json(to_json(params)) == params) << text;
  }
}

TEST(ParamsJson, RefusalsNameTheCause) {
  const std::map<std::string, std::string> refusals{
      {"[]", "parameters: must be an object"},
      {R"({"temprature":1})", "temprature: is not a known field; did you mean temperature?"},
      {R"({"seed":18446744073709551616})", "seed: must be a 64-bit integer"},
      {R"({"seed":9007199254740993.0})", "seed: must be a 64-bit integer"},
      {R"({"end_id":4e9})", "end_id: must be a token id"},
      {R"({"bad_token_ids":[1,[2]]})", "bad_token_ids: item 1 must be a token id"},
      {R"({"logit_bias":[["a",1]]})", "logit_bias: must be a token id"},
      {R"({"logit_bias":{"1":true}})", "logit_bias: must be a number"},
      {R"({"top_k":9223372036854775808})", "top_k: must be an integer"},
      {R"({"end_id":4294967297})", "end_id: must be a token id, got 4294967297"},
      {R"({"stop":["a",null]})", "stop: item 1 must be a string, got null"},
      {R"({"embedding_bias":[1e39]})", "embedding_bias: item 0 must be within the range"},
      {R"({"logit_bias":{"x":1}})", R"(logit_bias: key "x" is not a token id)"},
      {R"({"logit_bias":{"01":1}})", R"(logit_bias: key "01" is not a token id)"},
      {R"({"logit_bias":{"1":"2"}})", "logit_bias: must be a number"},
      {R"({"early_stopping":3})", "early_stopping: must be 0, 1, 2"},
      {R"({"early_stopping":-1})", "early_stopping: must be 0, 1, 2"},
      {R"({"guided_decoding":{}})", "guided_decoding: needs one of"},
      {R"({"guided_decoding":{"regex":"a","choice":[]}})", "guided_decoding: has both"},
      {R"({"guided_decoding":{"json_object":1}})", "guided_decoding.json_object: must be true"},
      {R"({"guided_decoding":{"json":[]}})", "guided_decoding.json: must be an object"},
  };
  for (const auto& [text, message] : refusals) {
    EXPECT_THAT(refusal([&] { read_params(text); }), StartsWith(message));
  }
}

}  // namespace
}  // namespace tokendraw
