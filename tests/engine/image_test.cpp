#include <random>

#include "engine/rig.h"
#include "support/seeing_model.h"

namespace tokendraw::test {
namespace {

constexpr TokenId kLetters = 8, kOpens = 6, kCloses = 7;

struct SeeingRig {
  explicit SeeingRig(ModelLimits limits = {}, EngineOptions options = {},
                     bool has_whole_tiles = false)
      : model(std::make_shared<SeeingModel>(Rig::filled(limits, kLetters), hashed_logits(),
                                            RowLayout{kOpens, kCloses, has_whole_tiles})),
        engine(model, letters(kLetters), Rig::with(Drafts::only_fixed, std::move(options))) {}

  Generation submit(MediaPrompt prompt, const SamplingParams& params = {.max_tokens = 4}) {
    return engine.submit({.prompt = std::move(prompt), .params = params});
  }

  std::string refusal(Request request) try {
    engine.submit(std::move(request));
    return "accepted";
  } catch (const InvalidRequest& error) {
    return error.what();
  }

  std::shared_ptr<SeeingModel> model;
  Engine engine;
};

Image picture(const Tokens& values, std::size_t width) {
  Pixels pixels{width, values.size() / width};
  for (const TokenId value : values) pixels.rgb.append(3, static_cast<char>(value));
  return Image::from_pixels(std::move(pixels));
}

Tokens as_tokens(const MediaPrompt& prompt) {
  Tokens tokens;
  for (const auto& part : prompt.parts) {
    if (const auto* ids = std::get_if<Tokens>(&part)) {
      tokens.insert(tokens.end(), ids->begin(), ids->end());
      continue;
    }
    const Pixels pixels = std::get<Image>(part).decode();
    for (std::size_t i = 0; i < pixels.width * pixels.height; ++i) {
      if (i % pixels.width == 0) tokens.push_back(kOpens);
      tokens.push_back(pixels.rgb[3 * i]);
    }
    tokens.push_back(kCloses);
  }
  return tokens;
}

TEST(Images, EachRequestOfAMixGivesWhatItsTokensGiveAlone) {
  const std::vector<SamplingParams> kinds{
      {.max_tokens = 12},
      {.temperature = 1, .seed = 1, .n = 3, .max_tokens = 9},
      {.best_of = 3, .max_tokens = 6, .use_beam_search = true},
      {.temperature = 1,
       .seed = 2,
       .max_tokens = 12,
       .frequency_penalty = 1,
       .prompt_ignore_length = 99},
      {.max_tokens = 8, .guided_decoding = {{GuidedDecoding::Kind::regex, "[ab]{3}cc[de]+"}}}};
  Rig alone(letters(kLetters), hashed_logits(), {}, {.prefix_reuse = PrefixReuse::off});
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    // The pictures differ only in their last pixel.
    const auto random_prompt = [&] {
      MediaPrompt prompt{{counting(1 + random() % 2, 5)}};
      for (auto images = 1 + random() % 2; images > 0; --images) {
        Tokens values = counting(18, 5);
        values.back() = static_cast<TokenId>(random() % 3);
        prompt.parts.insert(prompt.parts.end(), {picture(values, 9), counting(random() % 4, 5)});
      }
      return prompt;
    };
    const auto forgets =
        std::array{Forgets::nothing, Forgets::window, Forgets::recurrent}[seed % 3];
    EngineOptions options{.max_prompt_chunk = 5,
                          .max_draft_len = 3,
                          .prefix_reuse = seed % 2 ? PrefixReuse::any : PrefixReuse::boundaries,
                          .fixed_draft_len = true};
    options.draft_model = std::make_shared<ScriptedModel>(roomy_limits(kLetters), hashed_logits());
    options.draft_tokenizer = letters(kLetters);
    SeeingRig rig(forgetting(forgets, {.cache_tokens = 150, .max_batch_tokens = 14}), options,
                  seed % 4 < 2);
    rig.model->parking_bytes = 1 << 20;
    std::vector<std::pair<Generation, Output>> runs;
    for (int i = 0; i < 16; ++i) {
      const MediaPrompt prompt = random_prompt();
      const SamplingParams& params = kinds[random() % kinds.size()];
      Output expected = alone.run(params, as_tokens(prompt));
      runs.emplace_back(rig.submit(prompt, params), std::move(expected));
    }
    for (auto& [generation, expected] : runs) {
      const Output output = generation.wait();
      EXPECT_EQ(output.outputs, expected.outputs) << seed;
      EXPECT_EQ(output.usage.prompt_tokens, expected.usage.prompt_tokens);
    }
    EXPECT_EQ(rig.engine.stats().encoded_images, 3U);
    EXPECT_GT(rig.engine.stats().drafted_tokens, 0U);
  }
}

TEST(Images, OnlyEqualImagesUnderOneSaltShare) {
  SeeingRig rig;
  const auto ask = [&](TokenId last, TokenId question, const char* salt) {
    const MediaPrompt prompt{
        {Tokens{0}, picture({1, 1, 1, 1, 1, 1, 1, last}, 4), Tokens{question, 0}}};
    return rig.submit(prompt, {.max_tokens = 1, .cache_salt = salt}).wait();
  };
  EXPECT_EQ(ask(1, 1, "a").prompt_token_ids, (Tokens{0, kOpens, kOpens, kCloses, 1, 0}));
  EXPECT_EQ(ask(1, 2, "a").usage.cached_prompt_tokens, 12U);
  EXPECT_EQ(rig.model->encoder.started, 1);
  EXPECT_EQ(ask(2, 2, "a").usage.cached_prompt_tokens, 0U);
  EXPECT_EQ(ask(1, 2, "b").usage.cached_prompt_tokens, 0U);
  EXPECT_EQ(rig.model->encoder.started, 3);
}

TEST(Images, OthersGoOnWhileOneIsEncodedAndCancellingStopsIt) {
  SeeingRig rig;
  RowEncoder& encoder = rig.model->encoder;
  const Image known = picture({1, 1, 1, 1}, 4);
  rig.submit({{known}}).wait();
  encoder.is_held = true;
  Generation held = rig.submit({{picture({2, 2, 2, 2}, 4)}});
  encoder.started.wait(1);
  EXPECT_EQ(rig.submit({{"ab"}}).wait().usage.completion_tokens, 4U);
  EXPECT_EQ(rig.submit({{known}}).wait().usage.completion_tokens, 4U);

  const Generation next = rig.submit({{picture({3, 3, 3, 3}, 4)}});
  held.cancel();
  EXPECT_EQ(held.wait().outputs.at(0).finish_reason, FinishReason::cancelled);
  encoder.started.wait(2);
  EXPECT_EQ(rig.engine.stats().encoded_images, 1U);
}

TEST(Images, ADamagedOneFailsItsOwnRequest) {
  SeeingRig rig;
  Generation bad = rig.submit({{picture({kUnreadableRed, 0, 0, 0}, 4)}});
  Generation good = rig.submit({{picture({0, 0, 0, 0}, 4)}});
  EXPECT_EQ(bad.wait().failure->message, "image: is damaged");
  EXPECT_EQ(good.wait().usage.completion_tokens, 4U);
}

TEST(Images, WhatCannotWorkIsRefusedByNameBeforeAnyEncoding) {
  EngineOptions options{.handover_key = std::string(32, 'k')};
  options.images = {.max_images = 2, .max_image_pixels = 20};
  SeeingRig rig({.max_batch_tokens = 8}, options, true);
  const Image small = picture({0, 0, 0, 0}, 4);
  const MediaPrompt prompt{{small}};
  const std::vector<std::pair<Request, const char*>> cases{
      {{MediaPrompt{{small, small, small}}}, "at most 2 images"},
      {{MediaPrompt{{picture(Tokens(24), 4)}}}, "4 by 6 pixels"},
      {{MediaPrompt{{picture(Tokens(9), 9)}}}, "max_num_tokens"},
      {{MediaPrompt{{small, Tokens{-1}}}}, "prompt: "},
      {{MediaPrompt{{small, Tokens{kLetters}}}}, "prompt: "},
      {{prompt, {.prompt_logprobs = 1}}, "prompt_logprobs: "},
      {{prompt, {.return_context_logits = true}}, "return_context_logits: "},
      {{prompt, {.truncate_prompt_tokens = 3}}, "truncate_prompt_tokens: "},
      {{.prompt = prompt, .context_only = true}, "handover: "},
  };
  for (const auto& [request, reason] : cases) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, reason, rig.refusal(request));
  }
  EXPECT_EQ(rig.model->encoder.started, 0);
  EXPECT_EQ(Rig(letters(kLetters), hashed_logits()).refused({.prompt = prompt}), "image");
}

}  // namespace
}  // namespace tokendraw::test
