#include "json/fields.h"

#include <gmock/gmock.h>

#include "json/refusal.h"

namespace tokendraw {
namespace {

const Dialect kTestDialect{
    .own = {"stream"},
    .ignored = {"priority", "vendor_*"},
    .aliases = {{"max_new_tokens", "max_tokens"}, {"guided_regex", "guided_decoding", "regex"}},
    .placeholders = {{"top_k", -1, 0}, {"top_p_min", 0.0, nullptr}},
    .unsupported = {{{"typical_p", "eta"}, "[1]"}, {{"lora"}, "[]", "no adapters"}}};

SamplingParams read_in_dialect(const char* text, const Dialect& dialect = kTestDialect) {
  FieldAliases aliases;
  return read_params(parse_json(text), "body", dialect, aliases);
}

TEST(Fields, AnAliasSetsItsParameterAndIsNoted) {
  FieldAliases aliases;
  EXPECT_EQ(read_params(parse_json(R"({"max_new_tokens":3})"), "body", kTestDialect, aliases),
            SamplingParams{.max_tokens = 3});
  EXPECT_EQ(aliases, (FieldAliases{{"max_tokens", "max_new_tokens"}}));
  EXPECT_EQ(read_in_dialect(R"({"max_tokens":3,"max_new_tokens":3})").max_tokens, 3);
  EXPECT_EQ(read_in_dialect(R"({"max_tokens":3,"max_new_tokens":null})").max_tokens, 3);
  EXPECT_EQ(read_in_dialect(R"({"guided_regex":"a"})"),
            read_in_dialect(R"({"guided_decoding":{"regex":"a"}})"));
}

TEST(Fields, WhatAsksForNothingSetsNothing) {
  EXPECT_EQ(read_in_dialect(
                R"({"stream":7,"priority":7,"vendor_x":7,"eta":1.0,"lora":null,"top_p_min":0})"),
            SamplingParams());
  EXPECT_EQ(read_in_dialect(R"({"top_k":-1})"), SamplingParams{.top_k = 0});
  EXPECT_EQ(read_in_dialect(R"({"top_k":-1.0})"), SamplingParams{.top_k = 0});
  EXPECT_EQ(read_in_dialect(R"({"unknown":null})"), SamplingParams());
}

TEST(Fields, EverythingElseIsRefusedByTheClientsName) {
  const std::map<std::string, std::string> messages{
      {"[]", "body: must be an object, got an empty list"},
      {R"({"max_new_tokens":"3"})", R"(max_new_tokens: must be an integer, got "3")"},
      {R"({"max_tokens":3,"max_new_tokens":4})",
       "max_new_tokens: differs from another field that also sets max_tokens; send one of them"},
      {R"({"top_k":1.5})", "top_k: must be an integer, got 1.5"},
      {R"({"guided_regex":1})", "guided_regex: must be a string, got 1"},
      {R"({"eta":0.5})", "eta: is not supported (leave it out, or send 1)"},
      {R"({"lora":"a"})", "lora: no adapters"},
      {R"({"streem":true})", "streem: is not a known field; did you mean stream?"},
      {R"({"typical":1})", "typical: is not a known field; did you mean typical_p?"},
  };
  for (const auto& [text, message] : messages) {
    EXPECT_EQ(test::refusal([&] { read_in_dialect(text.c_str()); }), message);
  }
}

}  // namespace
}  // namespace tokendraw
