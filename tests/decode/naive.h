#pragma once

#include <cfloat>

#include "decode/toys.h"

// The edits of a step, worked out from the whole text each time, and random requests to try them
// on.
namespace tokendraw::toys {

struct RandomRequest {
  SamplingParams params;
  Vocabulary vocabulary;
  Tokens prompt;

  // The last id is the EOS id, and the one before it may be a stop id.
  RandomRequest(std::mt19937& random, int vocab_size) {
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const auto real = [&] { return (below(4001) - 2000) / 1000.0; };
    const auto tokens = [&](int count) {
      Tokens ids(count);
      for (TokenId& id : ids) id = below(below(2) ? std::min(4, vocab_size) : vocab_size);
      return ids;
    };
    vocabulary = {.size = static_cast<std::size_t>(vocab_size), .eos_ids = {vocab_size - 1}};
    prompt = tokens(below(2) ? below(4) : below(150));
    if (below(5) == 0) vocabulary.tokenizer_size = vocab_size - below(3);
    if (below(2)) params.repetition_penalty = 1.5 + real() / 2;
    if (below(2)) params.presence_penalty = real();
    if (below(2)) params.frequency_penalty = real() / 4;
    if (below(2)) params.prompt_ignore_length = below(100);
    if (below(2)) params.no_repeat_ngram_size = below(6);
    if (below(2)) params.min_tokens = below(4);
    if (below(3) == 0) params.stop_token_ids = Tokens{vocab_size - 2};
    if (below(5) == 0) params.allowed_token_ids = tokens(2 * vocab_size);
    if (below(5) == 0) {
      params.embedding_bias = Logits(vocab_size);
      for (float& bias : *params.embedding_bias) bias = static_cast<float>(real());
    }
    if (below(2)) {
      params.logit_bias.emplace();
      for (int i = below(2) ? 3 : 3 * vocab_size; i > 0; --i) {
        (*params.logit_bias)[below(vocab_size)] = real();
      }
    }
    if (below(2)) {
      params.bad_token_ids.emplace();
      for (int i = below(8); i > 0; --i) params.bad_token_ids->push_back(tokens(1 + below(4)));
    }
    if (below(2)) params.repeat_last_n = below(below(2) ? 6 : 120) - 1;
    if (below(2)) {
      params.dry_multiplier = 1 + real() / 2;
      if (below(2)) params.dry_base = 1 + below(4) / 4.0;
      if (below(2)) params.dry_allowed_length = below(5);
      if (below(2)) params.dry_penalty_last_n = below(below(2) ? 12 : 120) - 1;
      if (below(2)) params.dry_breaker_token_ids = tokens(below(3));
      std::vector<DryBreaker> breakers(static_cast<std::size_t>(below(2)) * below(6));
      for (DryBreaker& breaker : breakers) {
        breaker = {tokens(1 + below(2)), tokens(below(4))};
        std::ranges::sort(breaker.heads);
      }
      vocabulary.dry_breakers = std::make_shared<const std::vector<DryBreaker>>(breakers);
    }
    if (below(6) == 0) vocabulary.first_token_ids = tokens(vocab_size);
  }

  bool is_end_id(TokenId id, std::size_t position) const {
    const Tokens& first_ids = vocabulary.first_token_ids;
    if (position == 0 && !first_ids.empty() && id == first_ids[0]) return false;
    return id == vocabulary.eos_ids[0] || params.stop_token_ids == Tokens{id};
  }

  static std::span<const TokenId> last_of(const Tokens& text, std::optional<std::int64_t> count) {
    return count >= 0 && count < std::ssize(text) ? std::span(text).last(*count) : text;
  }

  // What DRY subtracts from each logit.
  std::vector<double> dry_penalties(const Tokens& whole) const {
    std::vector<double> penalties(vocabulary.size);
    if (!params.dry_multiplier) return penalties;
    Words breakers;
    for (const auto& [heads, tail] :
         vocabulary.dry_breakers ? *vocabulary.dry_breakers : std::vector<DryBreaker>()) {
      for (const TokenId head : heads) {
        Tokens& breaker = breakers.emplace_back(1, head);
        breaker.insert(breaker.end(), tail.begin(), tail.end());
      }
    }
    for (const TokenId id : params.dry_breaker_token_ids.value_or(Tokens()))
      breakers.push_back({id});
    std::ranges::sort(breakers, {}, &Tokens::size);

    const auto text = last_of(whole, params.dry_penalty_last_n);
    std::size_t unbroken = text.size();
    for (std::size_t start = 0; start < text.size(); ++start) {
      for (const Tokens& breaker : breakers) {
        if (std::ranges::mismatch(breaker, text.subspan(start)).in1 != breaker.end()) continue;
        unbroken = text.size() - start - breaker.size();
      }
    }
    for (std::size_t place = 1; place < text.size(); ++place) {
      std::size_t length = 0;
      while (length < std::min(place, unbroken) &&
             text[place - 1 - length] == text[text.size() - 1 - length]) {
        ++length;
      }
      const auto excess = static_cast<std::int64_t>(length) - params.dry_allowed_length.value_or(2);
      if (excess < 0 || std::ranges::count(breakers, Tokens{text[place]}) > 0) continue;
      const double penalty =
          *params.dry_multiplier * std::pow(params.dry_base.value_or(1.75), excess);
      penalties[text[place]] = std::clamp<double>(penalty, penalties[text[place]], FLT_MAX);
    }
    return penalties;
  }

  Logits edited(Logits row, const Tokens& output) const {
    Tokens text = prompt;
    text.insert(text.end(), output.begin(), output.end());
    const auto ignored =
        std::min<std::int64_t>(params.prompt_ignore_length.value_or(0), std::ssize(prompt));
    const auto seen = last_of(text, params.repeat_last_n);
    const auto counted = seen.last(std::min(seen.size(), text.size() - ignored));
    const std::vector<double> dry = dry_penalties(text);
    const Logits raw = row;
    const Tokens& first_ids = vocabulary.first_token_ids;
    for (TokenId id = 0; id < std::ssize(row); ++id) {
      double x = row[id];
      if (params.embedding_bias) x += (*params.embedding_bias)[id];
      if (params.logit_bias && params.logit_bias->contains(id)) x += params.logit_bias->at(id);
      const double repetition = params.repetition_penalty.value_or(1);
      if (std::ranges::count(seen, id) > 0) x = x >= 0 ? x / repetition : x * repetition;
      if (const auto count = std::ranges::count(counted, id)) {
        x -= params.presence_penalty.value_or(0) + params.frequency_penalty.value_or(0) * count;
      }
      x -= dry[id];
      const bool is_masked =
          (output.empty() && !first_ids.empty() && std::ranges::count(first_ids, id) == 0) ||
          id >= static_cast<int>(vocabulary.tokenizer_size.value_or(row.size())) ||
          (params.allowed_token_ids && std::ranges::count(*params.allowed_token_ids, id) == 0);
      const bool is_early = is_end_id(id, output.size()) && std::ssize(output) < params.min_tokens;
      row[id] = is_masked || is_early ? kNever : static_cast<float>(x);
    }
    const auto ban_last = [&](std::span<const TokenId> word) {
      const auto start = word.first(word.size() - 1);
      if (start.size() <= text.size() &&
          std::ranges::equal(start, std::span(text).last(start.size()))) {
        row[word.back()] = kNever;
      }
    };
    for (const Tokens& word : params.bad_token_ids.value_or(Words())) ban_last(word);
    const std::size_t n = params.no_repeat_ngram_size.value_or(0);
    for (std::size_t i = 0; n > 0 && i + n <= text.size(); ++i)
      ban_last(std::span(text).subspan(i, n));
    if (output.empty() && !first_ids.empty()) row[first_ids[0]] = raw[first_ids[0]];
    return row;
  }

  bool has_first_token() const {
    return std::ranges::max(edited(Logits(vocabulary.size), {})) > kNever;
  }
};

}  // namespace tokendraw::toys
