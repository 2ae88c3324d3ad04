#include <gmock/gmock.h>

#include "engine/random_requests.h"

namespace tokendraw::test {
namespace {

using ::testing::HasSubstr;

EngineOptions keyed(char letter = 'k') {
  return {.handover_key = std::string(kMinHandoverKeyBytes, letter)};
}

std::string sealed(Rig& reader, Request request) {
  request.context_only = true;
  return reader.engine.handover_seal()->seal(*reader.run(std::move(request)).handover);
}

// The request, with its prompt read by `reader` and carried over as bytes.
Request handed(Rig& reader, const Rig& writer, Request request) {
  request.handover = writer.engine.handover_seal()->open(sealed(reader, request));
  return request;
}

std::string refusal_of(const HandoverSeal& seal, std::string_view bytes) {
  try {
    seal.open(bytes);
  } catch (const InvalidRequest& error) {
    return error.what();
  }
  return "accepted";
}

struct HandoverTest : ::testing::Test {
  Rig reader{letters(6), hashed_logits(), {}, keyed()};
  Rig writer{letters(6), hashed_logits(), {}, keyed()};
  Request plain{.prompt = counting(40, 6), .params = {.max_tokens = 5}};
};

TEST_F(HandoverTest, TheWriterReadsOnlyThePromptsLastToken) {
  const Output output = writer.run(handed(reader, writer, plain));
  EXPECT_EQ(writer.model->counts().tokens_read, 5U);
  EXPECT_EQ(writer.engine.stats().prompt_tokens_read, 1U);
  EXPECT_EQ(writer.engine.stats().prompt_tokens_restored, 39U);
  EXPECT_EQ(reader.engine.stats().prompt_tokens_saved, 39U);
  EXPECT_EQ(reader.engine.stats().generated_tokens, 0U);
  EXPECT_EQ(output.usage.cached_prompt_tokens, 0U);
  EXPECT_EQ(output.outputs, reader.run(plain).outputs);
  EXPECT_EQ(writer.run(handed(reader, writer, plain)).usage.cached_prompt_tokens, 39U);
}

TEST_F(HandoverTest, WhatTheWriterHasCachedStaysShared) {
  writer.run({.max_tokens = 1}, counting(30, 6));
  writer.run(handed(reader, writer, plain));
  EXPECT_EQ(writer.engine.stats().prompt_tokens_restored, 9U);
  EXPECT_EQ(writer.model->counts().cells_held, 44U);
  writer.run(handed(reader, writer, plain));
  EXPECT_EQ(writer.engine.stats().prompt_tokens_restored, 9U);
  writer.expect_nothing_held();
}

TEST_F(HandoverTest, ItsBytesAreLetGoOnceTheyAreLoaded) {
  plain.params.max_tokens = 50;
  Request request = handed(reader, writer, plain);
  const std::weak_ptr<const Handover> watched = request.handover;
  writer.model->pause();
  const Generation generation = writer.engine.submit(std::move(request));
  writer.model->wait_until_blocked();
  EXPECT_TRUE(watched.expired());
}

TEST_F(HandoverTest, TheWritersParametersCountButThePromptAndItsScoresMustBeTheSame) {
  Request request = handed(reader, writer, plain);
  request.params = {.n = 3, .max_tokens = 4, .use_beam_search = true};
  EXPECT_EQ(writer.run(request).outputs, reader.run(request.params, counting(40, 6)).outputs);

  const auto refused = [&](const SamplingParams& params, Tokens prompt) {
    return writer.refused(
        {.prompt = std::move(prompt), .params = params, .handover = request.handover});
  };
  EXPECT_EQ(refused({}, counting(40, 6, 1)), "handover");
  EXPECT_EQ(refused({}, counting(41, 6)), "handover");
  EXPECT_EQ(refused({.truncate_prompt_tokens = 34}, counting(40, 6)), "handover");
  EXPECT_EQ(refused({.prompt_logprobs = 0}, counting(40, 6)), "prompt_logprobs");
  EXPECT_EQ(refused({.return_context_logits = true}, counting(40, 6)), "return_context_logits");
}

TEST_F(HandoverTest, EveryCutAndEveryAlteredBitIsRefused) {
  plain.params.prompt_logprobs = 1;
  const std::string bytes = sealed(reader, plain);
  const HandoverSeal& seal = *writer.engine.handover_seal();
  EXPECT_EQ(bytes.size(), seal.max_bytes(40, {.logprobs = 1}) - 12);  // The first token has no top.
  ASSERT_EQ(refusal_of(seal, bytes), "accepted");
  EXPECT_THAT(refusal_of(seal, bytes + 'x'), HasSubstr("too long"));
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    ASSERT_THAT(refusal_of(seal, bytes.substr(0, at)), HasSubstr("cut short")) << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string altered = bytes;
      altered[at] = static_cast<char>(altered[at] ^ (1 << bit));
      const char* words = at < 4    ? "not a hand-over"
                          : at < 8  ? "version"
                          : at < 16 ? "bytes, not"
                                    : "altered";
      ASSERT_THAT(refusal_of(seal, altered), HasSubstr(words)) << at;
    }
  }
}

TEST_F(HandoverTest, AnotherKeyOrModelIsRefused) {
  const std::string bytes = sealed(reader, plain);
  const StateFormat format = reader.model->format;
  const std::string key = keyed().handover_key;
  EXPECT_EQ(refusal_of({key, format, 6}, bytes), "accepted");
  EXPECT_THAT(refusal_of({keyed('x').handover_key, format, 6}, bytes),
              HasSubstr("another hand-over key"));
  EXPECT_THAT(refusal_of({key, {"other", 0, 4}, 6}, bytes), HasSubstr("another model"));
  EXPECT_THROW(HandoverSeal(key.substr(1), format, 6), std::invalid_argument);

  Rig wider(letters(7), hashed_logits(), {}, keyed());
  EXPECT_EQ(wider.refused(handed(reader, writer, plain)), "handover");
}

TEST_F(HandoverTest, ItIsOffWithoutAKey) {
  Rig keyless(letters(6), hashed_logits());
  EXPECT_EQ(keyless.engine.handover_seal(), nullptr);
  EXPECT_EQ(keyless.refused(handed(reader, writer, plain)), "handover");
  EXPECT_EQ(keyless.refused({.prompt = Tokens{0}, .context_only = true}), "handover");
}

TEST_F(HandoverTest, AStateThatFailsToLoadFailsOnlyItsRequest) {
  Request bad = handed(reader, writer, plain);
  Request good = handed(reader, writer, {.prompt = Tokens{1, 2, 3}, .params = plain.params});
  const Generation holder = writer.hold();
  writer.model->unrestorable = 5;
  Generation failing = writer.engine.submit(bad);
  Generation next = writer.engine.submit(good);
  writer.model->resume();
  EXPECT_EQ(failing.wait().failure.value().message, "this state does not load");
  EXPECT_EQ(next.wait().outputs, reader.run(plain.params, {1, 2, 3}).outputs);
  writer.expect_nothing_held();
}

TEST_F(HandoverTest, ARequestWaitsForItsSourceWithoutHoldingOthersUp) {
  const HandoverPtr handover = handed(reader, writer, plain).handover;
  HandoverDelivery deliver;
  std::weak_ptr<void> ticket;
  plain.handover_source = [&](const Tokens& prompt, const PromptScoring&, HandoverDelivery given) {
    EXPECT_EQ(prompt, counting(40, 6));
    deliver = std::move(given);
    auto made = std::make_shared<int>();
    ticket = made;
    return made;
  };
  Generation waiting = writer.engine.submit(plain);
  writer.run({.max_tokens = 2}, {5});
  EXPECT_FALSE(waiting.poll());
  deliver(handover, nullptr);
  EXPECT_EQ(waiting.wait().outputs.at(0).token_ids, reader.tokens(plain.params, counting(40, 6)));

  waiting = writer.engine.submit(plain);
  deliver(nullptr, std::make_exception_ptr(std::range_error("down")));
  EXPECT_THROW(std::rethrow_exception(waiting.wait().failure.value().cause), std::range_error);

  waiting = writer.engine.submit(plain);
  EXPECT_FALSE(ticket.expired());
  waiting.cancel();
  EXPECT_EQ(waiting.wait().outputs.at(0).finish_reason, FinishReason::cancelled);
  EXPECT_TRUE(ticket.expired());
  writer.expect_nothing_held();
}

}  // namespace
}  // namespace tokendraw::test
