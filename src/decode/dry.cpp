#include "decode/dry.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "decode/rules.h"
#include "kernels/row_math.h"
#include "params/validate.h"
#include "tokendraw/error.h"

namespace tokendraw::decode {

// What the forks of a sequence share.
struct Dry::Settings {
  Settings(const SamplingParams& params, const Vocabulary& vocabulary)
      : multiplier(*params.dry_multiplier),
        base(params.dry_base.value_or(1.75)),
        allowed(params.dry_allowed_length.value_or(2)),
        window(window_of(params.dry_penalty_last_n)),
        longest(allowed + steps_to_saturate()),
        breaker_ids(mask_words(vocabulary.size)) {
    if (params.dry_breaker_token_ids) {
      for (const TokenId id : *params.dry_breaker_token_ids) allow(breaker_ids, id);
    }
    if (!vocabulary.dry_breakers) return;
    for (const std::vector<TokenId>& run : *vocabulary.dry_breakers) {
      check_ids("dry_breakers", run, vocabulary.size);
      if (run.empty()) throw InvalidRequest("dry_breakers", "must not hold an empty list");
      if (run.size() == 1) {
        allow(breaker_ids, run[0]);
      } else {
        breaker_runs.push_back(run);
        longest_breaker = std::max(longest_breaker, run.size());
      }
    }
    std::ranges::sort(breaker_runs);
  }

  std::size_t steps_to_saturate() const {
    if (base == 1) return 0;
    const double room = std::log(std::numeric_limits<float>::max()) - std::log(multiplier);
    return static_cast<std::size_t>(std::clamp(room / std::log(base) + 1, 0.0, 1.0 * UINT32_MAX));
  }

  float offset(std::size_t length) const {
    return saturate(-multiplier * std::pow(base, static_cast<double>(length - allowed)));
  }

  bool is_breaker(TokenId token) const { return kernels::is_allowed(breaker_ids.data(), token); }
  std::size_t window_start(std::size_t end) const { return end - std::min(end, window); }

  double multiplier;
  double base;
  std::size_t allowed;
  std::size_t window;
  std::size_t longest;  // A longer repeat has the same penalty.
  TokenMask breaker_ids;
  std::vector<std::vector<TokenId>> breaker_runs;  // Those of several tokens, sorted.
  std::size_t longest_breaker = 1;
};

bool uses_dry(const SamplingParams& params) {
  return params.dry_multiplier > 0 && params.dry_penalty_last_n != 0;
}

Dry::Dry(const SamplingParams& params, const Vocabulary& vocabulary, const TokenHistory& prompt)
    : settings_(std::make_shared<const Settings>(params, vocabulary)),
      key_(settings_->allowed),
      context_(std::min(settings_->longest, settings_->window)) {
  const std::size_t start = settings_->window_start(prompt.size());
  for (std::size_t position = 0; position < prompt.size(); ++position) {
    if (position >= start) record(prompt, position);
    key_.roll(prompt, position);
    context_.roll(prompt, position);
  }
  places_.seal();
}

void Dry::follow(const TokenHistory& text) {
  const std::size_t position = text.size() - 1;
  record(text, position);
  key_.roll(text, position);
  context_.roll(text, position);
  if (!places_.is_due()) return;
  const std::size_t start = settings_->window_start(text.size());
  places_.seal([start](const Place& place) { return place.position <= start; });
}

void Dry::record(const TokenHistory& text, std::size_t position) {
  const TokenId token = text[position];
  if (settings_->is_breaker(token)) {
    breaker_start_ = position;
    breaker_end_ = position + 1;
    return;  // It is never penalised, so it needs no place.
  }
  if (!settings_->breaker_runs.empty()) find_breaker(text, position + 1);
  places_.add({key_.value()[0], context_.value(), token, static_cast<std::uint32_t>(position)});
}

// As in libllama, the breaker that starts last counts, and of those the longest.
void Dry::find_breaker(const TokenHistory& text, std::size_t end) {
  const std::size_t reach = std::min(settings_->longest_breaker, end - breaker_start_);
  std::vector<TokenId> run{text[end - 1]};
  while (run.size() < reach) {
    run.insert(run.begin(), text[end - run.size() - 1]);
    if (!std::ranges::binary_search(settings_->breaker_runs, run)) continue;
    breaker_start_ = end - run.size();
    breaker_end_ = end;
    return;
  }
}

std::vector<TokenEdit> Dry::penalties(const TokenHistory& text) const {
  const Settings& settings = *settings_;
  const std::size_t end = text.size();
  const std::size_t start = settings.window_start(end);
  const std::size_t unbroken = end - (breaker_start_ >= start ? breaker_end_ : start);
  if (unbroken < settings.allowed) return {};

  std::vector<std::pair<TokenId, std::uint32_t>> places;
  places_.for_each_with(key_.value()[0], [&](const Place& place) {
    if (place.position > start) places.emplace_back(place.token, place.position);
  });
  std::ranges::sort(places, std::greater());

  std::vector<TokenEdit> edits;
  for (auto place = places.begin(); place != places.end();) {
    const TokenId token = place->first;
    std::size_t best = 0;
    for (; place != places.end() && place->first == token; ++place) {
      const std::size_t position = place->second;
      const std::size_t most = std::min({position - start, unbroken, settings.longest});
      const auto agrees = [&](std::size_t back) {
        return text[position - back - 1] == text[end - back - 1];
      };
      // One token shows that most places cannot beat the best.
      if (most <= best || !agrees(best)) continue;
      std::size_t length = 0;
      while (length < most && agrees(length)) ++length;
      best = std::max(best, length);
    }
    if (best >= settings.allowed)
      edits.push_back({.token = token, .offset = settings.offset(best)});
  }
  return edits;
}

}  // namespace tokendraw::decode
