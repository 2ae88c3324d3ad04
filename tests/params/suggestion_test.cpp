#include "params/suggestion.h"

#include <gtest/gtest.h>

#include "params/aliases.h"
#include "tokendraw/param_table.h"

namespace tokendraw {
namespace {

std::vector<std::string_view> parameter_names() {
  std::vector<std::string_view> names;
  for (const Parameter& parameter : parameters()) names.push_back(parameter.name);
  return names;
}

TEST(Suggestion, IsANearNameOrOneThatBeginsSo) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases{
      {"temprature", "temperature"},
      {"temp", "temperature"},
      {"topK", "top_k"},
      {"--top-p", "top_p"},
      {"sede", "seed"},
      {"max_token", "max_tokens"},
      {"rep", "repeat_last_n"},
      {"presense_penality", "presence_penalty"},
      {"stop_token_id", "stop_token_ids"},
      {"N", "n"},
  };
  for (const auto& [typed, meant] : cases) EXPECT_EQ(nearest_name(typed, parameter_names()), meant);
}

TEST(Suggestion, IsNotAGuess) {
  for (const std::string_view typed :
       {"custom_id", "pull", "x", "to", "", "--", "colour", "mirostat", "method", "url", "body"}) {
    EXPECT_EQ(did_you_mean(typed, parameter_names()), "") << typed;
  }
  EXPECT_EQ(did_you_mean(std::string(1 << 20, 't'), parameter_names()), "");
  EXPECT_EQ(did_you_mean("seed", {}), "");
}

TEST(Suggestion, IsOurWordForAnotherEngines) {
  for (const auto& aliases :
       {vllm_aliases(), llama_cpp_aliases(), lmi_aliases(), triton_aliases()}) {
    for (const Alias& alias : aliases) {
      EXPECT_EQ(nearest_name(alias.name, parameter_names()), alias.parameter) << alias.name;
    }
  }
  EXPECT_EQ(did_you_mean("num_predict", parameter_names()), "; did you mean max_tokens?");
  EXPECT_EQ(did_you_mean("max_model_len", parameter_names()), "");  // Ours is no parameter.
}

TEST(Suggestion, AMisspeltNameIsNoPrefix) {
  const std::vector<std::string_view> names{"prompt", "response_format", "max_tokens"};
  EXPECT_EQ(misspelt_name("promt", names), "prompt");
  EXPECT_EQ(misspelt_name("max_token", names), "max_tokens");
  EXPECT_EQ(misspelt_name("maxTokens", names), "max_tokens");
  EXPECT_EQ(misspelt_name("n_predict", names), "max_tokens");
  for (const std::string_view typed : {"response", "prompt_id"}) {
    EXPECT_EQ(misspelt_name(typed, names), "") << typed;
    EXPECT_NE(nearest_name(typed, names), "") << typed;
  }
}

}  // namespace
}  // namespace tokendraw
