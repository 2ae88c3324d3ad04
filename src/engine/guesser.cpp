#include "engine/guesser.h"

#include <algorithm>
#include <numeric>

namespace tokendraw::engine {
namespace {

// A match of at least kMatchLengths[i] tokens goes on with about kCopyPriors[i].
constexpr std::array<std::size_t, 7> kMatchLengths{0, 3, 4, 6, 8, 16, 32};
constexpr std::array kCopyPriors{0.25, 0.4, 0.55, 0.7, 0.82, 0.92, 0.97};

// A caller who sends a draft has reason to expect it.
constexpr std::size_t kCallersCredit = 16;

std::size_t match_class(std::size_t matched) {
  return std::ranges::upper_bound(kMatchLengths, matched) - kMatchLengths.begin() - 1;
}

double expected_tokens(const Guess& guess) {
  return std::reduce(guess.chances.begin(), guess.chances.end());
}

}  // namespace

void Guesser::CopyRates::record(std::size_t matched, bool hit) {
  rates_[match_class(matched)].record(hit);
}

Guess Guesser::CopyRates::price(std::span<const TokenId> tokens, std::size_t matched) const {
  Guess guess;
  for (const TokenId token : tokens) {
    const std::size_t kind = match_class(matched++);
    guess.add(token, rates_[kind].chance(kCopyPriors[kind]));
  }
  return guess;
}

Guesser::Guesser(const Job& job) : cursor_matched_(kCallersCredit) {
  if (job.draft) cursor_.emplace(job.draft->tokens);
  if (!job.drafts) return;
  if (const std::size_t longest = job.ngram_draft_size; longest > 0) {
    ngrams_.emplace(std::min<std::size_t>(2, longest), longest).append(job.prompt);
  }
  if (job.params.guided_decoding) guide_.emplace(*job.tokenizer, job.vocabulary.size);
}

void Guesser::follow(std::span<const TokenId> output) {
  const TokenId token = output.back();
  if (cursor_) {
    const std::span<const TokenId> next = cursor_->ahead(1);
    const bool hit = !next.empty() && next.front() == token;
    if (!next.empty()) cursor_rates_.record(cursor_matched_, hit);
    cursor_matched_ = hit ? cursor_matched_ + 1 : 1;
    cursor_->follow(output);
  }
  if (ngrams_) {
    for (const TokenId next : ngrams_->propose(1)) {
      ngram_rates_.record(ngrams_->match_length(), next == token);
    }
    ngrams_->append(token);
  }
  if (guide_) guide_->follow(token);
}

Guess Guesser::guess(std::size_t count, const Constraint* grammar) {
  std::array<Guess, 3> guesses;
  if (cursor_) guesses[0] = cursor_rates_.price(cursor_->ahead(count), cursor_matched_);
  if (ngrams_) guesses[1] = ngram_rates_.price(ngrams_->propose(count), ngrams_->match_length());
  if (guide_) guesses[2] = guide_->guess(count, *grammar);
  return std::move(*std::ranges::max_element(guesses, {}, expected_tokens));
}

}  // namespace tokendraw::engine
