#include "engine/proposer.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tokendraw::engine {
namespace {

// A match of at least kMatchLengths[i] tokens goes on with about kCopyPriors[i].
constexpr std::array<std::size_t, 8> kMatchLengths{0, 3, 4, 6, 8, 16, 32, 64};
constexpr SourceRates::Priors kCopyPriors{0.3, 0.45, 0.6, 0.75, 0.85, 0.93, 0.97, 0.985, 0.5};

// Every answer of a chat follows the same opening, so a match that reaches back into it says little
// until the answer has this many tokens. Such matches have the last of the rates to themselves.
constexpr std::size_t kOpeningTokens = 4;
constexpr std::size_t kOpeningClass = kMatchLengths.size();

// No pass is so cheap that a token with less chance than this is worth pricing.
constexpr double kLeastChance = 0.001;

// A caller who sends a draft has reason to expect it.
constexpr std::size_t kCallersCredit = 16;

// `written` is the length of the answer so far, where that matters.
std::size_t match_class(std::size_t matched, std::size_t written = kOpeningTokens) {
  if (written < kOpeningTokens && matched > written + 1) return kOpeningClass;
  return std::ranges::upper_bound(kMatchLengths, matched) - kMatchLengths.begin() - 1;
}

double expected_tokens(const Proposal& proposal) {
  return std::reduce(proposal.chances.begin(), proposal.chances.end());
}

Proposal price_copy(std::span<const TokenId> tokens, std::size_t matched, const SourceRates& rates,
                    std::size_t written = kOpeningTokens) {
  Proposal proposal;
  for (const TokenId token : tokens) {
    proposal.add(token, rates.chance(match_class(matched++, written++)));
    if (proposal.chances.back() < kLeastChance) break;
  }
  return proposal;
}

}  // namespace

Proposer::Proposer(const PreparedRequest& prepared)
    : cursor_matched_(kCallersCredit),
      cursor_rates_(kCopyPriors, prepared.acceptance_rates->callers_draft),
      ngram_rates_(kCopyPriors, prepared.acceptance_rates->ngrams) {
  if (prepared.draft) cursor_.emplace(prepared.draft->tokens);
  if (!prepared.drafts) return;
  if (const std::size_t longest = prepared.ngram_draft_size; longest > 0) {
    ngrams_.emplace(std::min<std::size_t>(2, longest), longest);
    unindexed_ = prepared.text_prompt();
  }
  if (prepared.params.guided_decoding)
    guide_.emplace(*prepared.tokenizer, prepared.vocabulary.size, prepared.acceptance_rates->guide);
}

void Proposer::index_prompt() {
  if (!unindexed_.empty()) ngrams_->append(std::exchange(unindexed_, {}));
}

void Proposer::follow(std::span<const TokenId> output, bool is_answer) {
  const TokenId token = output.back();
  if (cursor_) {
    const std::span<const TokenId> next = cursor_->ahead(1);
    const bool hit = !next.empty() && next.front() == token;
    if (!next.empty()) cursor_rates_.record(match_class(cursor_matched_), hit);
    cursor_matched_ = hit ? cursor_matched_ + 1 : 1;
    cursor_->follow(output);
  }
  if (ngrams_) {
    for (const TokenId next : ngrams_->propose(1)) {
      ngram_rates_.record(match_class(ngrams_->match_length(), written_), next == token);
    }
    ngrams_->append(token);
  }
  written_ = output.size();
  if (guide_ && is_answer) guide_->follow(token);
}

Proposal Proposer::propose(std::size_t count, const PrefetchedGuide* guide) {
  index_prompt();
  std::array<Proposal, 3> proposals;
  if (cursor_) proposals[0] = price_copy(cursor_->ahead(count), cursor_matched_, cursor_rates_);
  if (ngrams_) {
    proposals[1] =
        price_copy(ngrams_->propose(count), ngrams_->match_length(), ngram_rates_, written_);
  }
  if (guide_ && guide) proposals[2] = guide_->propose(count, *guide);
  return std::move(*std::ranges::max_element(proposals, {}, expected_tokens));
}

}  // namespace tokendraw::engine
