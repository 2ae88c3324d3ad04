#include "decode/dry.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "decode/rules.h"
#include "kernels/row_math.h"
#include "params/validate.h"

namespace tokendraw::decode {

namespace {

// Element k: how many tokens before `end - k` agree with those before `end`, going back no further
// than `start`. It is the Z algorithm, run backwards, and takes linear time.
std::vector<std::size_t> suffix_matches(const TokenHistory& text, std::size_t start) {
  const std::size_t size = text.size() - start;
  const auto back = [&](std::size_t steps) { return text[text.size() - 1 - steps]; };
  std::vector<std::size_t> lengths(size);
  // [left, right) is the match that has reached furthest.
  for (std::size_t k = 1, left = 0, right = 0; k < size; ++k) {
    std::size_t length = k < right ? std::min(right - k, lengths[k - left]) : 0;
    while (k + length < size && back(length) == back(k + length)) ++length;
    lengths[k] = length;
    if (k + length > right) std::tie(left, right) = std::pair(k, k + length);
  }
  return lengths;
}

}  // namespace

// What the forks of a sequence share.
struct Dry::Settings {
  Settings(const SamplingParams& params, const Vocabulary& vocabulary)
      : multiplier(*params.dry_multiplier),
        base(params.dry_base.value_or(1.75)),
        allowed(params.dry_allowed_length.value_or(2)),
        window(window_of(params.dry_penalty_last_n)),
        longest(allowed + steps_to_saturate()),
        breaker_ids(mask_words(vocabulary.size)),
        breakers(vocabulary.dry_breakers) {
    if (params.dry_breaker_token_ids) {
      for (const TokenId id : *params.dry_breaker_token_ids) allow(breaker_ids, id);
    }
    if (!breakers) return;
    for (const DryBreaker& breaker : *breakers) {
      check_ids("dry_breakers", breaker.heads, vocabulary.size);
      if (!breaker.tail.empty()) {
        by_last_token.emplace(breaker.tail.back(), &breaker);
        continue;
      }
      for (const TokenId id : breaker.heads) allow(breaker_ids, id);
    }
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
  std::shared_ptr<const std::vector<DryBreaker>> breakers;
  std::multimap<TokenId, const DryBreaker*> by_last_token;  // Those of several tokens.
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
  find_breaker(text, position + 1);
  places_.add({key_.value()[0], context_.value(), token, static_cast<std::uint32_t>(position)});
}

// As in libllama, the breaker that starts last counts, and of those the longest.
void Dry::find_breaker(const TokenHistory& text, std::size_t end) {
  const auto [first, last] = settings_->by_last_token.equal_range(text[end - 1]);
  for (auto entry = first; entry != last; ++entry) {
    const auto& [heads, tail] = *entry->second;
    if (tail.size() >= end - breaker_start_) continue;
    const std::size_t start = end - tail.size() - 1;
    std::size_t position = start;
    const auto comes_next = [&](TokenId token) { return text[++position] == token; };
    if (!std::ranges::all_of(tail, comes_next)) continue;
    if (!std::ranges::binary_search(heads, text[start])) continue;
    breaker_start_ = start;
    breaker_end_ = end;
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

  // Comparing at each place is quickest, until long repeats have cost as much as one pass would.
  std::size_t compared = 0;
  std::vector<std::size_t> matches;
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
      if (compared > end - start && matches.empty()) matches = suffix_matches(text, start);
      std::size_t length = matches.empty() ? 0 : std::min(most, matches[end - position]);
      while (length < most && agrees(length)) ++length;
      compared += length;
      best = std::max(best, length);
    }
    if (best >= settings.allowed)
      edits.push_back({.token = token, .offset = settings.offset(best)});
  }
  return edits;
}

}  // namespace tokendraw::decode
