// A batch as an engine keeps it: narrow columns by slot, masks, and penalties as counts. The CPU's
// SequenceState, which is given the tokens themselves, says what each row must draw.

#include <gtest/gtest.h>

#include "cuda/rows.h"
#include "cuda/staging.h"
#include "tokendraw/draft.h"
#include "tokendraw/sequence.h"

namespace tokendraw::testing {
namespace {

using Tokens = std::vector<TokenId>;

constexpr std::size_t kSlots = 6;
constexpr TokenId kFallback = 7;

struct Engine {
  // Both the prompts and the outputs are of likely tokens, so that penalties change the draws.
  Engine(std::size_t vocab_size, std::uint32_t seed)
      : size(vocab_size), words(mask_words(size)), logits(clustered_logits(size)) {
    std::mt19937 random(seed);
    prompt_bits.resize(kSlots * words);
    counts.resize(kSlots * size);
    for (std::size_t slot = 0; slot < kSlots; ++slot) {
      seeds.push_back(static_cast<std::int64_t>(random()) - (1LL << 31));
      for (std::size_t i = 0; i < 40 + slot; ++i) {
        const TokenId token = i == 1 ? size - 1 : random() % 70;
        (i % 2 == 0 ? prompts : outputs)[slot].push_back(token);
        if (i % 2 == 0) prompt_bits[slot * words + token / 32] |= 1u << token % 32;
        counts[slot * size + token] += i % 2;
      }
    }
  }

  SequenceState state(std::size_t slot) const {
    SamplingParams params;
    params.temperature = temperature[slot];
    params.top_k = top_k[slot];
    params.top_p = top_p[slot];
    params.min_p = min_p[slot];
    params.seed = seeds[slot];
    params.repetition_penalty = repetition[slot];
    params.presence_penalty = presence[slot];
    params.frequency_penalty = frequency[slot];
    params.prompt_ignore_length = prompts[slot].size();
    params.max_tokens = 1000;
    SequenceState state(params, prompts[slot], {.size = size});
    for (const TokenId token : outputs[slot]) state.accept(token);
    return state;
  }

  // Every row reads the same logits.
  cuda::Input input(const Tokens& slots, std::size_t rows) {
    cuda::Input input{{staging.copy(logits), rows, size, 0}};
    input.slots = {staging.copy(slots), kSlots};
    input.edits.penalties = {{.each = staging.copy(repetition)},
                             {.each = staging.copy(presence)},
                             {.each = staging.copy(frequency)},
                             {staging.copy(prompt_bits), kSlots, words},
                             {staging.copy(counts), kSlots, size}};
    return input;
  }

  cuda::Params params(const Tokens& slots) {
    for (std::size_t i = positions.size(); i < slots.size(); ++i) {
      positions.push_back(outputs[static_cast<std::size_t>(slots[i]) % kSlots].size());
    }
    return {.temperature = {.each = staging.copy(temperature)},
            .top_k = {.each = staging.copy(top_k)},
            .top_p = {.each = staging.copy(top_p)},
            .min_p = {.each = staging.copy(min_p)},
            .seed = {.each = staging.copy(seeds)},
            .position = {.each = staging.copy(positions)}};
  }

  cuda::SampleBatch batch(const Tokens& slots) {
    return {.input = input(slots, slots.size()),
            .params = params(slots),
            .tokens = staging.output(tokens, slots.size()),
            .status = staging.output(status, slots.size()),
            .fallback_token = kFallback};
  }

  void run(const cuda::SampleBatch& batch, std::size_t blocks_per_row = 0) {
    cuda::sample(batch, staging.context(batch, blocks_per_row));
    staging.finish();
  }

  std::size_t size, words;
  std::vector<float> logits;
  std::vector<float> temperature{0, 1, 0.7f, 1.5f, 2, 1}, top_p{1, 1, 0.9f, 0.8f, 1, 1};
  std::vector<float> min_p{0, 0, 0, 0, 0.01f, 0};
  std::vector<std::int32_t> top_k{0, 0, 50, 0, 0, 300};
  std::vector<float> repetition{1.3f, 1, 1.1f, 0.8f, 1, 1}, presence{0.5f, 0, 0.3f, -0.2f, 1, 0};
  std::vector<float> frequency{0.7f, 0, 0.1f, -0.3f, 0, 1.9f};
  std::vector<std::int64_t> seeds, positions;
  Tokens prompts[kSlots], outputs[kSlots];
  std::vector<std::uint32_t> prompt_bits;
  std::vector<std::int32_t> counts;

  Staging staging;
  Sampler sampler;
  Tokens tokens;
  std::vector<RowStatus> status;
};

TEST(Slots, OneCallServesAMixedBatch) {
  const Tokens slots{4, 0, 5, 2, 2, 1, 3}, mask_rows{1, -1, 0, -1, 1, -1, -1};
  for (const std::size_t size : {1024, 1001}) {
    for (const std::size_t blocks_per_row : {1, 3}) {
      Engine engine(size, size + blocks_per_row);
      std::vector<std::uint32_t> masks(2 * engine.words, 0x6db6db6d);
      std::fill_n(masks.begin(), engine.words, 0xf0f0f0f1);
      cuda::SampleBatch batch = engine.batch(slots);
      batch.input.edits.mask = {.data = engine.staging.copy(masks),
                                .rows = 2,
                                .width = engine.words,
                                .index = engine.staging.copy(mask_rows)};
      // A bias on a token that has been seen, for the order of the two.
      const TokenEdit bias{static_cast<TokenId>(size - 1), 1, 9};
      batch.input.edits.tokens = engine.staging.copy(std::vector(slots.size(), bias));
      batch.input.edits.token_count = slots.size();
      batch.input.edits.starts = engine.staging.copy(Tokens{0, 1, 2, 3, 4, 5, 6, 7});
      std::vector<float> probs, logprobs, expected_probs(size);
      batch.probs = engine.staging.output(probs, slots.size() * size);
      batch.logprobs = engine.staging.output(logprobs, slots.size());
      engine.run(batch, blocks_per_row);

      for (std::size_t i = 0; i < slots.size(); ++i) {
        SequenceState state = engine.state(slots[i]);
        RowParams row = state.next_row();
        if (mask_rows[i] >= 0) row.edits.mask = {&masks[mask_rows[i] * engine.words], engine.words};
        std::vector<TokenEdit> edits{bias};
        edits.insert(edits.end(), row.edits.tokens.begin(), row.edits.tokens.end());
        row.edits.tokens = edits;
        row.probs = expected_probs;
        row.logprobs = LogprobsMode::raw;
        RowResult expected;
        engine.sampler.sample({engine.logits.data(), 1, size}, {&row, 1}, {&expected, 1});
        EXPECT_EQ(engine.status[i], RowStatus::ok) << i;
        EXPECT_EQ(engine.tokens[i], expected.token) << i;
        EXPECT_NEAR(logprobs[i], expected.logprob, 1e-5) << i;
        for (std::size_t id = 0; id < size; ++id) {
          EXPECT_NEAR(probs[i * size + id], expected_probs[id], 1e-5 * expected_probs[id]) << id;
        }
      }
    }
  }
}

TEST(Slots, ARowThatFailsGetsTheFallbackToken) {
  Engine engine(300, 1);
  engine.top_k[0] = -1;
  engine.repetition[1] = 0;
  engine.presence[2] = NAN;
  engine.frequency[3] = INFINITY;
  const Tokens slots{0, 1, 2, 3, -1, kSlots, 4, 4, 4};
  engine.positions = {0, 0, 0, 0, 0, 0, -1, 1LL << 32, (1LL << 32) - 1};
  cuda::SampleBatch batch = engine.batch(slots);
  std::vector<float> probs;
  batch.probs = engine.staging.output(probs, slots.size() * 300);
  engine.run(batch, 2);
  for (std::size_t i = 0; i < 8; ++i) {
    EXPECT_EQ(engine.status[i], RowStatus::bad_params) << i;
    EXPECT_EQ(engine.tokens[i], kFallback) << i;
  }
  EXPECT_EQ(std::count(probs.begin(), probs.begin() + 8 * 300, 0.0f), 8 * 300);
  EXPECT_EQ(engine.status[8], RowStatus::ok);

  for (const float logit : {NAN, -INFINITY}) {
    engine.logits.assign(300, logit);
    engine.run(engine.batch({4}));
    EXPECT_EQ(engine.status[0], logit < 0 ? RowStatus::nothing_left : RowStatus::not_finite);
    EXPECT_EQ(engine.tokens[0], kFallback);
  }
}

TEST(Slots, ADraftCountsTowardItsOwnPenalties) {
  constexpr std::size_t kSize = 400, kLength = 3;
  const Tokens slots{5, 0, 3, 2};
  for (const bool with_probs : {false, true}) {
    Engine engine(kSize, 3);
    engine.logits[90] = 24;  // It is drawn again and again, until its penalty grows too large.
    engine.frequency[0] = engine.frequency[5] = 4;
    const Tokens draft(slots.size() * kLength, 90);
    std::vector<float> q(with_probs ? draft.size() * kSize : 0, 0.5f / kSize);
    for (std::size_t i = 90; i < q.size(); i += kSize) q[i] += 0.5f;
    std::vector<std::int32_t> accepted;
    Staging& staging = engine.staging;
    const cuda::DraftBatch batch{
        .input = engine.input(slots, slots.size() * (kLength + 1)),
        .params = engine.params(slots),
        .length = kLength,
        .draft = staging.copy(draft),
        .draft_probs = staging.copy(q),
        .status = staging.output(engine.status, slots.size()),
        .accepted = staging.output(accepted, slots.size()),
        .tokens = staging.output(engine.tokens, draft.size() + slots.size()),
        .by_sequence = true};
    cuda::verify_draft(batch, staging.context(batch, 2));
    staging.finish();

    for (std::size_t i = 0; i < slots.size(); ++i) {
      SequenceState state = engine.state(slots[i]);
      DraftResult expected =
          verify_draft(engine.sampler, {engine.logits.data(), kLength + 1, kSize, 0}, state,
                       {draft.data(), kLength}, {q.data(), q.size() / slots.size()});
      EXPECT_EQ(static_cast<std::size_t>(accepted[i]), expected.accepted) << i;
      expected.tokens.resize(kLength + 1, -1);
      EXPECT_TRUE(std::ranges::equal(std::span(&engine.tokens[i * (kLength + 1)], kLength + 1),
                                     expected.tokens))
          << i;
    }
    EXPECT_GT(accepted[1], 0);
    EXPECT_LT(accepted[1], 3);
  }
}

}  // namespace
}  // namespace tokendraw::testing
