#include <cstdlib>

#include "engine/random_requests.h"

namespace tokendraw::test {
namespace {

const std::string kKey(kMinHandoverKeyBytes, 'k');

// Agrees with hashed_logits() at three positions in four.
void imitate(const Context& context, std::span<float> row) {
  hashed_logits(4, context.hash % 4 == 0 ? 1 : 0)(context, row);
}

ModelLimits tight_limits(RandomRequests& random, Forgets kind) {
  const ModelLimits limits =
      Rig::filled({.max_seq_len = RandomRequests::kLongest,
                   .cache_tokens = std::size_t(random.between(RandomRequests::kLongest, 110)),
                   .max_sequences = std::size_t(random.between(RandomRequests::kWidest, 16)),
                   .max_batch_tokens = std::size_t(random.between(1, 32))},
                  RandomRequests::kVocabSize);
  return forgetting(kind, limits);
}

EngineOptions random_options(RandomRequests& random, Forgets kind) {
  EngineOptions options{.handover_key = kKey};
  options.max_batch_size = random.between(2, 12);
  options.max_prompt_chunk = random.between(1, 16);
  options.max_reusable_tokens = random.between(0, 200);
  options.max_draft_len = random.between(0, 5);
  options.ngram_draft_size = random.between(0, 3);
  options.fixed_draft_len = !random.one_in(4);
  options.prefix_reuse = static_cast<PrefixReuse>(std::min(random.between(0, 3), 2));
  if (random.one_in(2)) {
    if (kind != Forgets::nothing) kind = static_cast<Forgets>(random.between(0, 3));
    options.draft_model = std::make_shared<ScriptedModel>(tight_limits(random, kind), imitate);
    options.draft_tokenizer = RandomRequests::tokenizer();
  }
  return options;
}

struct Trial {
  Request request;
  Output alone;
  std::optional<Generation> generation;
  Output streamed;
};

Trial make_trial(RandomRequests& random, Rig& roomy, Forgets kind) {
  Trial trial{random.next()};
  if (kind != Forgets::nothing && random.one_in(2)) {
    // A message that is long enough for a checkpoint.
    auto& prompt = std::get<Tokens>(trial.request.prompt);
    if (prompt.size() > 4) prompt.erase(prompt.begin(), prompt.end() - 4);
    const Tokens message = counting(16, random.one_in(2) ? 5 : 3);
    prompt.insert(prompt.begin(), message.begin(), message.end());
  }
  trial.alone = roomy.run(trial.request);
  // A draft that is mostly right. One with probabilities is part of the request's meaning.
  if (!trial.request.draft && !trial.alone.outputs.empty() && random.one_in(3)) {
    trial.request.draft = {trial.alone.outputs[0].token_ids};
    for (TokenId& token : trial.request.draft->tokens) {
      if (random.one_in(6)) token = random.token();
    }
  }
  return trial;
}

// Has the prompt read by another engine, and carried over as bytes.
void hand_over(Request& request, Rig& reader, const HandoverSeal& seal, bool through_source) {
  Request context = request;
  context.context_only = true;
  const HandoverPtr handover = seal.open(seal.seal(*reader.run(context).handover));
  if (!through_source) {
    request.handover = handover;
    return;
  }
  request.handover_source = [handover](auto&, auto&, const HandoverDelivery& deliver) {
    deliver(handover, nullptr);
    return nullptr;
  };
}

// Submits and cancels at seeded steps, and streams.
void run_mix(RandomRequests& random, Rig& rig, std::vector<Trial>& trials) {
  std::size_t submitted = 0;
  rig.model->pause();
  while (submitted < trials.size()) {
    for (int burst = random.between(0, 6); burst > 0 && submitted < trials.size(); --burst) {
      Trial& trial = trials[submitted++];
      trial.request.call = random.between(0, 2);
      if (random.one_in(5)) trial.request.params.cache_salt = "other";
      trial.generation = rig.engine.submit(trial.request);
    }
    // It cannot end within these passes, so the engine always has a next one to block at.
    const Generation pacer =
        rig.submit({.max_tokens = RandomRequests::kLongest - 1, .ignore_eos = true});
    rig.advance(random.between(1, 6));
    for (Trial& trial : std::span(trials).first(submitted)) {
      if (auto piece = trial.generation->poll()) trial.streamed.append(std::move(*piece));
      if (random.one_in(30)) trial.generation->cancel();
    }
  }
  rig.model->resume();
  for (Trial& trial : trials) {
    while (auto piece = trial.generation->next()) trial.streamed.append(std::move(*piece));
  }
}

// TOKENDRAW_PROPERTY_SEEDS asks for a longer run.
EngineStats check_mixes(Forgets kind, int usual_seeds) {
  const char* asked = std::getenv("TOKENDRAW_PROPERTY_SEEDS");
  const int seeds = asked ? std::stoi(asked) : usual_seeds;
  EngineStats totals;
  for (int seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomRequests random(seed);
    Rig roomy(RandomRequests::tokenizer(), hashed_logits(), {}, {.max_draft_len = 0});
    std::vector<Trial> trials(30);
    for (Trial& trial : trials) trial = make_trial(random, roomy, kind);

    const ModelLimits limits = tight_limits(random, kind);
    Rig rig(RandomRequests::tokenizer(), hashed_logits(), limits, random_options(random, kind),
            Drafts::priced);
    if (!random.one_in(4)) rig.model->parking_bytes = random.between(0, 20'000);
    Rig reader(RandomRequests::tokenizer(), hashed_logits(), tight_limits(random, kind),
               random_options(random, kind));
    for (Trial& trial : trials) {
      if (!random.one_in(3) || kind == Forgets::bare) continue;
      hand_over(trial.request, reader, *rig.engine.handover_seal(), random.one_in(2));
    }
    reader.expect_nothing_held();
    run_mix(random, rig, trials);
    for (const Trial& trial : trials) expect_same(trial.request, trial.streamed, trial.alone);
    rig.run({.max_tokens = 1});  // By its end the last pacer's cancellation has been seen.
    rig.expect_nothing_held();
    totals.prompt_cache_bytes += rig.engine.stats().prompt_cache_bytes;
    EXPECT_EQ(rig.model->counts().refusals, 0U);

    const EngineStats stats = rig.engine.stats();
    totals.preemptions += stats.preemptions;
    totals.accepted_tokens += stats.accepted_tokens;
    totals.prompt_tokens_reused += stats.prompt_tokens_reused;
    totals.prompt_tokens_restored += stats.prompt_tokens_restored;
  }
  return totals;
}

void expect_all_was_tried(const EngineStats& totals) {
  EXPECT_GT(totals.prompt_cache_bytes, 100U);
  EXPECT_GT(totals.preemptions, 100U);
  EXPECT_GT(totals.accepted_tokens, 100U);
  EXPECT_GT(totals.prompt_tokens_reused, 100U);
  EXPECT_GT(totals.prompt_tokens_restored, 100U);
}

TEST(Property, EachRequestGivesWhatItGivesAloneUndraftedUnstreamedAndUnsplit) {
  expect_all_was_tried(check_mixes(Forgets::nothing, 60));
}

TEST(Property, SoItDoesWithASlidingWindow) {
  expect_all_was_tried(check_mixes(Forgets::window, 20));
}

TEST(Property, SoItDoesWithRecurrentState) {
  expect_all_was_tried(check_mixes(Forgets::recurrent, 20));
}

TEST(Property, SoItDoesWithoutCheckpointsAndThenNothingIsDrafted) {
  const EngineStats totals = check_mixes(Forgets::bare, 20);
  EXPECT_GT(totals.preemptions, 100U);
  EXPECT_EQ(totals.accepted_tokens, 0U);
}

}  // namespace
}  // namespace tokendraw::test
