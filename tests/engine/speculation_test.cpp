#include <algorithm>
#include <array>
#include <random>

#include "engine/rig.h"

namespace tokendraw::test {
namespace {

EngineOptions drafting(NextLogits logits, std::size_t vocab_size, const ModelLimits& limits = {}) {
  return {.max_draft_len = 4,
          .ngram_draft_size = 0,
          .draft_model =
              std::make_shared<ScriptedModel>(Rig::filled(limits, vocab_size), std::move(logits)),
          .draft_tokenizer = letters(vocab_size),
          .fixed_draft_len = true};
}

EngineOptions fixed_drafts(std::size_t length = 4, std::size_t ngram_size = 0) {
  return {.max_draft_len = length, .ngram_draft_size = ngram_size, .fixed_draft_len = true};
}

TEST(Speculation, TheNgramDrafterCopiesARepeatedInput) {
  const Tokens text = counting(20, 20);
  Rig rig(letters(20), script(text, 20), {}, fixed_drafts(4, 3));
  const Output output = rig.run({.max_tokens = 20}, text);
  EXPECT_EQ(output.outputs.at(0).token_ids, text);
  EXPECT_EQ(rig.model->counts().forwards, 6U);
  EXPECT_EQ(output.usage.drafted_tokens, 14U);
  EXPECT_EQ(output.usage.accepted_tokens, 14U);
  EXPECT_EQ(rig.engine.stats().accepted_tokens, 14U);
}

TEST(Speculation, ADraftModelSharesTheTargetsNoiseEditsAndGrammar) {
  const SamplingParams params{
      .temperature = 1,
      .seed = 3,
      .max_tokens = 50,
      .repetition_penalty = 1.3,
      .guided_decoding = {{.kind = GuidedDecoding::Kind::regex, .guide = "([a-d][e-h])+"}}};
  Rig rig(letters(8), hashed_logits(), {}, drafting(hashed_logits(), 8));
  const Output output = rig.run(params);
  EXPECT_EQ(output.outputs, Rig(letters(8), hashed_logits()).run(params).outputs);
  EXPECT_EQ(output.usage.accepted_tokens, 40U);
  EXPECT_EQ(rig.model->counts().forwards, 10U);
}

TEST(Speculation, APoorDraftModelChangesNothing) {
  const SamplingParams params{.temperature = 1, .seed = 3, .n = 3, .max_tokens = 30};
  const auto plain = Rig(letters(8), hashed_logits()).run(params).outputs;
  const NextLogits broken = [](const Context&, std::span<float>) { throw std::runtime_error(""); };
  for (const EngineOptions& options :
       {drafting(hashed_logits(4, 1), 8), drafting(broken, 8),
        drafting(constant_logits(std::vector<float>(8, NAN)), 8),
        drafting(hashed_logits(), 8, {.vocab_size = 11}),
        drafting(
            hashed_logits(), 8,
            {.max_seq_len = 20, .cache_tokens = 25, .max_sequences = 2, .max_batch_tokens = 2})}) {
    EXPECT_EQ(Rig(letters(8), hashed_logits(), {}, options).run(params).outputs, plain);
  }
}

TEST(Speculation, ADraftModelWithAnotherVocabularyIsRefused) {
  EXPECT_THROW(Rig(letters(8), hashed_logits(), {}, drafting(hashed_logits(), 9)),
               std::invalid_argument);
  EXPECT_THROW(Rig(pieces({"b", "a"}), hashed_logits(), {}, drafting(hashed_logits(), 2)),
               std::invalid_argument);
}

TEST(Speculation, AnAcceptedDraftStopsWhereThePlainRunDoes) {
  const Tokens draft{5, 2, 6, 7};
  for (const SamplingParams& params : {SamplingParams{.max_tokens = 3},
                                       {.max_tokens = 3, .ignore_eos = true},
                                       {.max_tokens = 3, .stop = Strings{"f"}},
                                       {.stop = Strings{"fg"}, .ignore_eos = true}}) {
    Rig rig(letters(8, {2}), script(draft), {}, fixed_drafts());
    const Output drafted = rig.run({Tokens{0}, params, {}, Draft{draft}});
    EXPECT_EQ(rig.model->counts().forwards, 1U);
    const Output plain = rig.run(params);
    EXPECT_EQ(drafted.outputs, plain.outputs);
    EXPECT_EQ(drafted.usage.completion_tokens, plain.usage.completion_tokens);
  }
}

TEST(Speculation, TheCallersDraftIsFoundAgainAfterEachEdit) {
  std::mt19937 random(1);
  Tokens original(300);
  for (TokenId& token : original) token = static_cast<TokenId>(random() % 12);
  Tokens edited = original;
  edited.erase(edited.begin() + 200, edited.begin() + 230);
  edited.insert(edited.begin() + 120, {3, 1, 4, 1, 5, 12});
  edited[50] = 12;
  Rig rig(letters(13), script(edited), {}, fixed_drafts());
  const Output output = rig.run({Tokens{0}, {.max_tokens = edited.size()}, {}, Draft{original}});
  EXPECT_EQ(output.outputs.at(0).token_ids, edited);
  EXPECT_LE(rig.model->counts().forwards, edited.size() / 5 + 16);
}

TEST(Speculation, RejectionSamplingFollowsTheTargetAtEveryPosition) {
  constexpr int kRequests = 2000;
  const std::vector<float> q{.1, .1, .8, .1, .1, .8};
  for (const auto& [min_p, p] : {std::pair(0.0, std::array{.5, .3, .2}), {0.5, {.625, .375, 0}}}) {
    Rig rig(letters(3), constant_logits(logs({.5, .3, .2})), {}, fixed_drafts());
    std::mt19937 random(7);
    std::discrete_distribution<TokenId> drafter(q.begin(), q.begin() + 3);
    std::vector<Generation> generations;
    std::vector<TokenId> first_drafts;
    for (int seed = 0; seed < kRequests; ++seed) {
      const Draft draft{{drafter(random), drafter(random)}, q};
      first_drafts.push_back(draft.tokens[0]);
      generations.push_back(
          rig.engine.submit({Tokens{0},
                             {.temperature = 1, .min_p = min_p, .seed = seed, .max_tokens = 3},
                             {},
                             draft}));
    }
    std::array<std::array<double, 3>, 3> shares{};
    double kept = 0;
    for (int i = 0; i < kRequests; ++i) {
      const Tokens tokens = generations[i].wait().outputs.at(0).token_ids;
      for (int position = 0; position < 3; ++position) ++shares[position][tokens.at(position)];
      kept += tokens[0] == first_drafts[i] ? 1 : 0;
    }
    for (const auto& share : shares) {
      for (int id = 0; id < 3; ++id) {
        EXPECT_NEAR(share[id] / kRequests, p[id], 4 * std::sqrt(p[id] * (1 - p[id]) / kRequests));
      }
    }
    // The sum of min(p, q). Keeping a draft only where it equals the plain draw keeps fewer.
    EXPECT_NEAR(kept / kRequests, 0.2 + p[2], 0.04);
  }
}

TEST(Speculation, OneRequestsTextNeverDraftsForAnother) {
  const Tokens text = counting(20, 20);
  Rig rig(letters(20), script_after(19, text), {}, fixed_drafts(8, 4));
  EXPECT_GT(rig.run({.max_tokens = 19}, text).usage.accepted_tokens, 10U);
  const Output other = rig.run({.max_tokens = 19}, {19});
  EXPECT_EQ(other.outputs.at(0).token_ids, counting(19, 20));
  EXPECT_EQ(other.usage.drafted_tokens, 0U);
}

// The passes that a model takes to write `text` under a guide, and the drafts that it rejects.
std::pair<std::size_t, std::size_t> guided_passes(const GuidedDecoding& guide,
                                                  const std::string& text) {
  const auto tokenizer =
      pieces(byte_pieces({"</s>", "name", "age", "\":", " \"", "\","}), {.eos_ids = {256}});
  Tokens tokens = tokenizer->encode(text, false);
  tokens.push_back(256);
  Rig rig(tokenizer, script(tokens), {}, fixed_drafts(64));
  const Output output = rig.run({.guided_decoding = guide});
  EXPECT_EQ(output.outputs.at(0).text, text);
  return {rig.model->counts().forwards, output.usage.drafted_tokens - output.usage.accepted_tokens};
}

TEST(Speculation, AGuideDraftsKeysAndPunctuationInTheLayoutThatTheModelUses) {
  const GuidedDecoding guide{GuidedDecoding::Kind::json, R"({"type": "object",
      "properties": {"name": {"enum": ["Ada", "Bob"]}, "age": {"enum": ["young", "old"]},
                     "pet": {"type": "object", "properties": {"name": {"enum": ["Rex", "Tom"]}},
                             "required": ["name"], "additionalProperties": false}},
      "required": ["name", "age", "pet"], "additionalProperties": false})"};
  // A pass for each of the three choices and one for EOS, and a few to see the layout.
  for (const char* text :
       {R"({"name": "Ada", "age": "old", "pet": {"name": "Rex"}})",
        R"({"name":"Ada","age":"old","pet":{"name":"Rex"}})",
        "{\n  \"name\": \"Ada\",\n  \"age\": \"old\",\n  \"pet\": {\n    \"name\": \"Rex\"\n  }\n}",
        "{\n\t\"name\": \"Ada\",\n\t\"age\": \"old\",\n\t\"pet\": {\n\t\t\"name\": "
        "\"Rex\"\n\t}\n}"}) {
    EXPECT_LE(guided_passes(guide, text).first, 8U) << text;
  }
}

TEST(Speculation, AGuideGuessesNoPunctuationInTheProseAroundJson) {
  const GuidedDecoding guide{GuidedDecoding::Kind::regex, R"([^{]*\{"name": "[AB]da"\}[^{]*)"};
  EXPECT_EQ(guided_passes(guide, R"(A 5" cut, so: {"name": "Ada"} wins)").second, 0U);
}

TEST(Speculation, AGuideDraftsTheRestOfAChoice) {
  const GuidedDecoding guide{GuidedDecoding::Kind::choice, "", {"positive ☀", "negative"}};
  EXPECT_EQ(guided_passes(guide, "positive ☀"), std::pair(2UL, 0UL));
}

TEST(Speculation, AGrammarThatForcesTextForEverIsDraftedAPieceAtATime) {
  Rig rig(pieces(byte_pieces()), hashed_logits(), {}, fixed_drafts(255));
  std::string rules = "root ::= r30\nr0 ::= \"a\"\n";
  for (int i = 1; i <= 30; ++i) {
    const std::string half = " r" + std::to_string(i - 1);
    rules += "r" + std::to_string(i) + " ::=" + half + half + "\n";
  }
  const Output output =
      rig.run({.max_tokens = 300, .guided_decoding = {{GuidedDecoding::Kind::grammar, rules}}});
  EXPECT_EQ(output.outputs.at(0).text, std::string(300, 'a'));
}

TEST(Speculation, ABadDraftIsRefused) {
  Rig rig(letters(3), hashed_logits());
  EXPECT_TRUE(rig.refused({Tokens{0}, {}, {}, Draft{{3}}}).starts_with("draft"));
  EXPECT_TRUE(rig.refused({Tokens{0}, {}, {}, Draft{{1}, {.5, .5}}}).starts_with("draft"));
}

}  // namespace
}  // namespace tokendraw::test
