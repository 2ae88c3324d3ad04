#include "decode/naive.h"

namespace tokendraw::toys {
namespace {

// Beam search that sorts every continuation and keeps whole copies of the hypotheses.
class NaiveBeams {
 public:
  struct Beam {
    Tokens tokens;
    double sum = 0;
    double key = 0;
  };

  explicit NaiveBeams(const RandomRequest& request) : request_(request), params_(request.params) {}

  void step(const Model& model) {
    const std::size_t length = live[0].tokens.size() + 1;
    const auto& widths = *params_.beam_width_array;
    const std::size_t width = widths[std::min(length, widths.size()) - 1];
    const std::vector<Beam> ranked = continuations(model);
    live.clear();
    for (std::size_t rank = 0; rank < ranked.size(); ++rank) {
      const Beam& beam = ranked[rank];
      const bool ends = request_.is_end_id(beam.tokens.back(), length - 1) ||
                        std::ssize(beam.tokens) == params_.max_tokens;
      if (ends && rank < width)
        finished.push_back({beam.tokens, beam.sum, score(beam.sum, length)});
      if (!ends && live.size() < width) live.push_back(beam);
    }
    std::ranges::stable_sort(live, std::greater(), &Beam::sum);
    std::ranges::stable_sort(finished, std::greater(), &Beam::key);
    if (std::ssize(finished) < *params_.n || live.empty()) return;
    const bool hopes = params_.early_stopping == EarlyStopping::never && params_.length_penalty > 0;
    if (params_.early_stopping == EarlyStopping::at_once ||
        score(live[0].sum, hopes ? *params_.max_tokens : length) <= finished[*params_.n - 1].key) {
      live.clear();
    }
  }

  Words best() const {
    Words tokens;
    for (const Beam& beam : finished) {
      if (std::ssize(tokens) < *params_.n) tokens.push_back(beam.tokens);
    }
    return tokens;
  }

  Tokens shared_prefix() const {
    Words all = best();
    for (const Beam& beam : live) all.push_back(beam.tokens);
    Tokens prefix = all[0];
    for (const Tokens& tokens : all)
      prefix.erase(std::ranges::mismatch(prefix, tokens).in1, prefix.end());
    return prefix;
  }

  std::vector<Beam> live{1};
  std::vector<Beam> finished;

 private:
  std::vector<Beam> continuations(const Model& model) const {
    std::vector<Beam> all;
    for (std::size_t rank = 0; rank < live.size(); ++rank) {
      Logits row = model(live[rank].tokens);
      double total = 0;
      for (const float logit : row) total += std::exp(logit);
      for (float& logit : row) logit -= static_cast<float>(std::log(total));
      row = request_.edited(row, live[rank].tokens);
      for (TokenId id = 0; id < std::ssize(row); ++id) {
        if (row[id] == kNever) continue;
        Beam& beam = all.emplace_back(live[rank]);
        beam.tokens.push_back(id);
        beam.sum += row[id];
        beam.key = beam.sum + *params_.beam_search_diversity_rate * static_cast<double>(rank);
      }
    }
    std::ranges::stable_sort(all, std::greater(), &Beam::key);
    return all;
  }

  double score(double sum, std::size_t length) const {
    return sum / std::pow(length, *params_.length_penalty);
  }

  const RandomRequest& request_;
  const SamplingParams& params_;
};

void add_beam_params(SamplingParams& params, std::mt19937& random) {
  params.use_beam_search = true;
  params.max_tokens = 4 + random() % 12;
  params.length_penalty = static_cast<double>(random() % 7) / 2 - 1;
  params.early_stopping = static_cast<EarlyStopping>(random() % 3);
  params.beam_search_diversity_rate = random() % 2 ? 0 : 0.37;
  params.beam_width_array.emplace(1 + random() % 3);
  for (std::int64_t& width : *params.beam_width_array) width = 1 + static_cast<int>(random() % 9);
  params.n = params.beam_width_array->back();
}

TEST(BeamProperty, EveryStepEqualsThatOfANaiveSearch) {
  for (int seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    RandomRequest request(random, 5 + seed % 40);
    add_beam_params(request.params, random);
    if (!request.has_first_token()) continue;
    // Hooks that change nothing must not change the result, although they take other paths.
    BeamHooks hooks;
    if (seed % 3 == 0) hooks.logits_processors.emplace_back([](auto, auto, auto) {});
    if (seed % 4 == 0) hooks.on_token = [](const BeamExtension&) { return false; };
    BeamSearch search(request.params, request.prompt, request.vocabulary, nullptr, hooks);
    NaiveBeams naive(request);
    const Model model = random_model(request.vocabulary.size, seed);
    while (!search.finished()) {
      const RowStatus status = step(search, model);
      naive.step(model);
      ASSERT_EQ(status != RowStatus::ok, naive.live.empty() && naive.finished.empty());
      ASSERT_EQ(search.live().size(), naive.live.size());
      for (std::size_t beam = 0; beam < naive.live.size(); ++beam) {
        ASSERT_EQ(search.tokens_of(beam), naive.live[beam].tokens);
        ASSERT_NEAR(search.live()[beam].cumulative_logprob, naive.live[beam].sum, 1e-3);
      }
      ASSERT_EQ(ids_of(search.results()), naive.best());
      if (status == RowStatus::ok) {
        ASSERT_EQ(ids_of(search.shared_prefix()), naive.shared_prefix());
      }
    }
  }
}

}  // namespace
}  // namespace tokendraw::toys
