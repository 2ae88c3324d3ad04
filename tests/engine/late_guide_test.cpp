#include <future>
#include <latch>
#include <thread>

#include "engine/prefetched_guide.h"
#include "engine/random_requests.h"
#include "guide/cpu_time.h"

namespace tokendraw::test {
namespace {

// While a guided sequence reasons, its guide reads each token's text on the guide's own thread. So
// a tokenizer can hold up a guide, and nothing else.
class HamperingTokenizer : public Tokenizer {
 public:
  HamperingTokenizer(std::shared_ptr<const Tokenizer> inner, std::function<void(TokenId)> hamper)
      : inner_(std::move(inner)), hamper_(std::move(hamper)) {}

  const TokenizerInfo& info() const override { return inner_->info(); }
  bool is_special(TokenId token) const override { return inner_->is_special(token); }
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens) const override {
    return inner_->encode(text, add_special_tokens);
  }
  std::string_view piece(TokenId token) const override {
    const std::thread::id here = std::this_thread::get_id();
    if (is_on && here != caller_ && here != engine_thread_) hamper_(token);
    return inner_->piece(token);
  }

  // The model's logits tell which thread is the engine's.
  NextLogits watching(NextLogits logits) {
    return [this, logits = std::move(logits)](const Context& context, std::span<float> row) {
      engine_thread_ = std::this_thread::get_id();
      logits(context, row);
    };
  }

  std::atomic<bool> is_on = false;

 private:
  std::shared_ptr<const Tokenizer> inner_;
  std::function<void(TokenId)> hamper_;
  const std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<std::thread::id> engine_thread_;
};

struct HamperedEngine {
  HamperedEngine(std::function<void(TokenId)> hamper, const ModelLimits& limits,
                 const EngineOptions& options = {})
      : tokenizer(
            std::make_shared<HamperingTokenizer>(RandomRequests::tokenizer(), std::move(hamper))),
        engine(std::make_shared<ScriptedModel>(Rig::filled(limits, RandomRequests::kVocabSize),
                                               tokenizer->watching(hashed_logits())),
               tokenizer, options) {
    // By the end of this, the vocabulary has been read.
    engine.submit({Tokens{1}, {.guided_decoding = {{GuidedDecoding::Kind::regex, "a"}}}}).wait();
    tokenizer->is_on = true;
  }

  std::shared_ptr<HamperingTokenizer> tokenizer;
  Engine engine;
};

struct Latches {
  std::latch stuck{1};
  std::latch release{1};
  std::atomic<bool> is_first = true;
};

// The first guide that reads a token stays there until it is released.
struct StuckEngine : Latches, HamperedEngine {
  StuckEngine()
      : HamperedEngine(
            [this](TokenId) {
              if (!is_first.exchange(false)) return;
              stuck.count_down();
              release.wait();
            },
            {}) {}
};

Request guided_reasoner(const SamplingParams& params, const char* pattern = "[abc]{3}") {
  return {.prompt = Tokens{1},
          .params = params.over({.max_tokens = 12,
                                 .guided_decoding = {{GuidedDecoding::Kind::regex, pattern}},
                                 .thinking_token_budget = 4}),
          .reasoning = {{.close = "1", .is_open = true}}};
}

TEST(LateGuide, DelaysNoOtherRequestAndThenGoesOn) {
  Rig alone(RandomRequests::tokenizer(), hashed_logits());
  const SamplingParams sampled{.temperature = 1, .seed = 3, .n = 3};
  for (const SamplingParams& params : {sampled, {.n = 3, .use_beam_search = true}}) {
    StuckEngine rig;
    Generation late = rig.engine.submit(guided_reasoner(params));
    rig.stuck.wait();
    // It has to wait for the guide that it shares, and must not take a thread to do so.
    Generation twin = rig.engine.submit(guided_reasoner(params));

    // They would never end if the engine's thread, or the guides' only one, were waiting.
    const Request unguided{Tokens{2}, {.max_tokens = 40, .ignore_eos = true}};
    for (const Request& request : {unguided, guided_reasoner({}, "[ab]{4}")}) {
      EXPECT_EQ(rig.engine.submit(request).wait().outputs, alone.run(request).outputs);
    }
    Output output = late.poll().value();
    EXPECT_FALSE(output.finished);
    rig.release.count_down();
    output.append(late.wait());
    EXPECT_EQ(twin.wait().outputs, output.outputs);
    EXPECT_EQ(output.outputs, alone.run(guided_reasoner(params)).outputs);
  }
}

TEST(LateGuide, DoesNotDelayACancellation) {
  StuckEngine rig;
  Generation late = rig.engine.submit(guided_reasoner({}));
  rig.stuck.wait();
  late.cancel();
  EXPECT_EQ(late.wait().outputs.at(0).finish_reason, FinishReason::cancelled);
  EXPECT_EQ(rig.engine.stats().cache_tokens_held, 0U);
  rig.release.count_down();
}

TEST(LateGuide, ChangesNoOutput) {
  Rig alone(RandomRequests::tokenizer(), hashed_logits());
  std::uint64_t preemptions = 0;
  for (int seed = 0; seed < 8 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomRequests random(seed);
    // Longer than the engine waits for a mask.
    const auto dawdle = [](TokenId token) {
      if (token % 2 == 1) std::this_thread::sleep_for(std::chrono::microseconds(300));
    };
    EngineOptions options{.max_draft_len = 4, .fixed_draft_len = true};
    if (seed % 2 == 1) {
      options.draft_model = std::make_shared<ScriptedModel>(
          roomy_limits(RandomRequests::kVocabSize), hashed_logits());
      options.draft_tokenizer = RandomRequests::tokenizer();
    }
    const ModelLimits limits =
        Rig::filled({.max_seq_len = RandomRequests::kLongest,
                     .cache_tokens = std::size_t(random.between(RandomRequests::kLongest, 110)),
                     .max_batch_tokens = std::size_t(random.between(2, 32))},
                    RandomRequests::kVocabSize);
    HamperedEngine rig(dawdle, forgetting(static_cast<Forgets>(seed / 2), limits), options);
    std::vector<std::pair<Request, Generation>> running;
    while (running.size() < 16) {
      const Request request = random.next();
      if (!request.params.guided_decoding || !request.reasoning) continue;
      running.emplace_back(request, rig.engine.submit(request));
    }
    for (auto& [request, generation] : running) {
      expect_same(request, generation.wait(), alone.run(request));
    }
    preemptions += rig.engine.stats().preemptions;
  }
  EXPECT_GT(preemptions, 0U);
}

// Each mask takes 3 ms of its thread's own time.
class CostlyConstraint : public Constraint {
 public:
  std::unique_ptr<Constraint> fork() const override { return std::make_unique<CostlyConstraint>(); }
  void accept(TokenId) override {}
  bool is_complete() const override { return false; }
  bool fill_mask(std::span<std::uint32_t> mask) override {
    const auto end = guide::cpu_time() + std::chrono::milliseconds(3);
    while (guide::cpu_time() < end) {
    }
    std::ranges::fill(mask, ~0U);
    return true;
  }
};

TEST(GuidePool, ARequestsSequencesShareOneBudget) {
  engine::GuidePool pool(std::chrono::milliseconds(15), std::make_shared<engine::Wakeup>(),
                         [] { return true; });
  pool.start();
  // How many steps a request of this many sequences gets through.
  const auto steps_of = [&](TokenId sequences, int most) {
    const auto promise = std::make_shared<std::promise<std::unique_ptr<Constraint>>>();
    auto first = promise->get_future();
    engine::PrefetchedGuide::start(std::make_shared<engine::GuideQueue>(pool, 0),
                                   std::make_unique<CostlyConstraint>(), 64,
                                   [promise](auto guide) { promise->set_value(std::move(guide)); });
    std::vector guides(sequences, dynamic_cast<engine::PrefetchedGuide&>(*first.get()));
    for (int step = 0; step < most; ++step) {
      guides[0].queue().earn_step();
      for (TokenId token = 0; token < sequences; ++token) guides[token].accept(token);
      guides.back().await(engine::GuideWork::draw);
      try {
        guides.back().is_complete();
      } catch (const InvalidRequest&) {
        return step;
      }
    }
    return most;
  };
  EXPECT_EQ(steps_of(1, 70), 70);
  EXPECT_LE(steps_of(20, 70), 4);
}

}  // namespace
}  // namespace tokendraw::test
