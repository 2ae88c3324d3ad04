// The speculator under a clock of the test's own.
#include <random>

#include "engine/proposer.h"
#include "engine/rig.h"
#include "engine/speculator.h"

namespace tokendraw::test {
namespace {

using Seconds = std::function<double(double tokens)>;

// As measured for f16 weights on two cores, and as a GPU is said to be.
double cpu_seconds(double tokens) { return tokens < 2 ? 8 : 9 + 1.5 * tokens; }
double gpu_seconds(double tokens) { return 10 + 0.01 * tokens; }

TEST(PassCosts, AreLearntThroughNoiseAndDrift) {
  for (const Seconds& seconds : {Seconds(cpu_seconds), Seconds(gpu_seconds)}) {
    engine::PassCosts costs;
    std::mt19937 random(1);
    std::normal_distribution noise(1.0, 0.03);
    const std::array<std::size_t, 6> sizes{1, 2, 4, 8, 16, 32};
    for (int pass = 0; pass < 600; ++pass) {
      const std::size_t tokens = sizes[random() % sizes.size()];
      const double load = (1 + pass / 300.0) * (pass % 97 == 50 ? 20 : noise(random));
      costs.observe(tokens, load * seconds(static_cast<double>(tokens)));
    }
    for (const std::size_t tokens : sizes) {
      const double truth = seconds(static_cast<double>(tokens)) / seconds(1);
      EXPECT_NEAR(costs.cost(tokens) / truth, 1, 0.15) << tokens;
    }
  }
}

// Decodes over a model whose passes take `seconds`, with drafts that the engine would choose.
class Clockwork {
 public:
  explicit Clockwork(Seconds seconds, Forgets kind = Forgets::nothing)
      : seconds_(std::move(seconds)), limits_(forgetting(kind)) {}

  // Time over that without drafts, for streams that copy each token of a prompt with this chance.
  double relative_time(std::size_t streams, double copying) {
    constexpr std::size_t kTokens = 200;
    std::vector<Stream> all;
    all.reserve(streams);
    while (all.size() < streams) all.push_back(make_stream(copying, kTokens));
    double time = 0;
    for (;;) {
      std::vector<engine::ActiveRequest*> requests;
      for (Stream& stream : all) {
        if (stream.request->room > 0) requests.push_back(stream.request.get());
      }
      if (requests.empty()) return time / (kTokens * seconds_(static_cast<double>(streams)));
      speculator_.draft(requests, 256, sampler_);
      std::size_t size = 0;
      for (Stream& stream : all) {
        size += stream.request->room > 0 ? stream.step(limits_.is_recurrent) : 0;
      }
      time += seconds_(static_cast<double>(size));
      speculator_.observe(size, seconds_(static_cast<double>(size)));
    }
  }

 private:
  // A run with one sequence, which has no cache and so always has one token to read.
  struct GuessingRequest : engine::ActiveRequest {
    GuessingRequest(engine::PreparedRequest prepared, std::size_t tokens)
        : ActiveRequest(std::move(prepared)), proposer(this->prepared()), room(tokens) {
      sequences().push_back({.tokens = {0}, .scheduled_tokens = 1});
    }
    std::size_t max_draft_len(std::size_t /*sequence*/) const override { return room - 1; }
    engine::Proposal propose(std::size_t /*sequence*/, std::size_t count) override {
      return proposer.propose(count, nullptr);
    }
    void begin(std::unique_ptr<Constraint> /*constraint*/) override {}
    void decode(engine::Pass& /*pass*/) override {}
    void end_cancelled() override {}

    engine::Proposer proposer;
    std::size_t room;
  };

  struct Stream {
    std::unique_ptr<GuessingRequest> request;
    Tokens answer;

    // Returns the tokens that it put in the pass.
    std::size_t step(bool is_recurrent) {
      engine::ActiveSequence& sequence = request->sequences()[0];
      const Tokens draft = std::exchange(sequence.draft, {});
      const std::size_t size = sequence.scheduled_tokens + draft.size();
      for (std::size_t i = 0;; ++i) {
        const auto output = std::span(answer).first(answer.size() - --request->room);
        request->proposer.follow(output);
        if (i < draft.size() && draft[i] == output.back()) continue;
        // After a wrong token, recurrent state has to take the right ones again.
        sequence.scheduled_tokens = is_recurrent && i < draft.size() ? i + 2 : 1;
        sequence.tokens.resize(sequence.scheduled_tokens);
        return size;
      }
    }
  };

  Stream make_stream(double copying, std::size_t tokens) {
    Tokens prompt(300), answer(tokens);
    for (TokenId& token : prompt) token = static_cast<TokenId>(random_() % 1000);
    for (std::size_t i = 0, source = 0; i < tokens; ++i) {
      if (!std::bernoulli_distribution(copying)(random_)) source = random_() % 100;
      answer[i] = prompt[source++];
    }
    engine::PreparedRequest prepared{
        .prompt = prompt, .drafts = true, .ngram_draft_size = 4, .acceptance_rates = &rates_};
    return {std::make_unique<GuessingRequest>(std::move(prepared), tokens), answer};
  }

  Seconds seconds_;
  std::mt19937 random_{1};
  EngineOptions options_;
  EngineStats stats_;
  engine::EngineRates rates_;
  ModelLimits limits_;
  engine::Speculator speculator_{limits_, options_, stats_};
  Sampler sampler_;
};

TEST(Pricing, DraftsNeverLoseAndGainMostWhereTheTextIsCopied) {
  for (const std::size_t streams : {1, 4, 16}) {
    for (const double copying : {0.1, 0.3, 0.5, 0.7, 0.9}) {
      EXPECT_LT(Clockwork(cpu_seconds).relative_time(streams, copying), 1.03)
          << streams << " streams, " << copying;
    }
  }
  EXPECT_LT(Clockwork(cpu_seconds).relative_time(1, 1), 0.3);
}

TEST(Pricing, OnRecurrentStateDraftsAreTakenOnlyWhereTheyPayForGoingBack) {
  for (const double copying : {0.1, 0.5, 0.7, 0.9}) {
    Clockwork clockwork(cpu_seconds, Forgets::recurrent);
    double total = 0;  // The first request also pays for learning how often drafts are right.
    for (int request = 0; request < 5; ++request) total += clockwork.relative_time(1, copying);
    EXPECT_LT(total / 5, 1.03) << copying;
  }
  EXPECT_LT(Clockwork(cpu_seconds, Forgets::recurrent).relative_time(1, 1), 0.3);
}

TEST(Pricing, WhereTokensAreCheapWeakGuessesAreTakenToo) {
  Clockwork cpu(cpu_seconds), gpu(gpu_seconds);
  for (int warm = 0; warm < 3; ++warm) gpu.relative_time(4, 0.7);
  EXPECT_LT(gpu.relative_time(4, 0.7), 0.7);
  EXPECT_GT(cpu.relative_time(4, 0.7), 0.8);
}

TEST(Pricing, AnAnswerThatOpensLikeTheLastIsExpectedToRepeatItOnlyWhereAnswersDo) {
  const Tokens opening{1, 2, 3, 4, 5, 6, 7, 8}, last{10, 11, 12, 13, 14, 15, 16, 17};
  for (const bool repeats : {false, true}) {
    engine::EngineRates rates;
    const engine::PreparedRequest prepared{.prompt = opening + last + Tokens{30, 31} + opening,
                                           .drafts = true,
                                           .ngram_draft_size = 4,
                                           .acceptance_rates = &rates};
    const Tokens answer = repeats ? last : Tokens{10, 20, 21, 22};
    std::vector<double> chances;  // That the three tokens after the first are the last answer's.
    for (int turn = 0; turn < 20; ++turn) {
      engine::Proposer proposer(prepared);
      proposer.index_prompt();
      for (std::size_t written = 1; written <= answer.size(); ++written) {
        proposer.follow(std::span(answer).first(written));
        if (written == 1) chances.push_back(proposer.propose(3, nullptr).chances.at(2));
      }
    }
    EXPECT_LT(chances.front(), 0.25);
    EXPECT_EQ(chances.back() > 0.8, repeats) << chances.back();
  }
}

TEST(Pricing, ARequestThatDoesNotCopyLosesLittleAfterManyThatDid) {
  Clockwork clockwork(cpu_seconds);
  for (int request = 0; request < 300; ++request) clockwork.relative_time(1, 1);
  EXPECT_LT(clockwork.relative_time(1, 0.4), 1.3);
  EXPECT_LT(clockwork.relative_time(1, 0.4), 1.1);
}

}  // namespace
}  // namespace tokendraw::test
