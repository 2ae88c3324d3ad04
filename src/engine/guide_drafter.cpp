#include "engine/guide_drafter.h"

#include <algorithm>
#include <cctype>
#include <ranges>
#include <utility>

#include "tokendraw/error.h"

namespace tokendraw::engine {
namespace {

constexpr std::size_t kLookaheadBytes = 128;
constexpr std::size_t kLookaheadRounds = 24;

// By Ground.
constexpr SourceRates::Priors kGroundPriors{0.96, 0.93, 0.88, 0.8, 0.6, 0.5, 0.3, 0.3};

}  // namespace

GuideDrafter::GuideDrafter(const Tokenizer& tokenizer, std::size_t vocab_size,
                           SharedRates& shared_rates)
    : tokenizer_(&tokenizer), vocab_size_(vocab_size), rates_(kGroundPriors, shared_rates) {}

void GuideDrafter::follow(TokenId token) {
  pending_.reset();
  last_piece_ = tokenizer_->piece(token);
  layout_.append(last_piece_);
  if (expected_.empty()) return;
  const bool hit = expected_.back().token == token;
  const Ground ground = expected_.back().ground;
  rates_.record(static_cast<std::size_t>(ground), hit);
  if (ground == Ground::word && !hit) cuts_words_oddly_ = true;
  expected_.resize(hit ? expected_.size() - 1 : 0);
}

void GuideDrafter::prepare(const PrefetchedGuide& guide) {
  if (!expected_.empty() || pending_ || guide.queue().is_slow()) return;
  pending_ = std::make_shared<Pending>();
  guide.look_ahead([copy = *this](const Constraint* grammar) mutable {
    try {
      if (grammar) copy.look_ahead(*grammar);
    } catch (const std::exception&) {
      copy.expected_.clear();  // A tokenizer or a grammar that fails here only costs a draft.
    }
    copy.pending_->expected = std::move(copy.expected_);
    copy.pending_->is_done = true;
  });
}

void GuideDrafter::look_ahead(const Constraint& grammar) {
  Lookahead ahead{layout_};
  for (std::size_t round = 0; round < kLookaheadRounds && ahead.text.size() < kLookaheadBytes;
       ++round) {
    const std::optional<std::string> forced = grammar.forced_after(ahead.text);
    if (!forced || (forced->empty() && !guess_at_choice(ahead, grammar))) break;
    ahead.append(*forced, Ground::forced);
  }
  // If the last token would have merged with this text, the model has chosen another cut.
  if (!ahead.text.empty() && !tokenize(ahead, last_piece_, Ground::forced)) {
    tokenize(ahead, "\n", Ground::usual);
  }
}

Proposal GuideDrafter::propose(std::size_t count, const PrefetchedGuide& guide) {
  prepare(guide);
  if (pending_ && guide.queue().await(pending_->is_done, GuideWork::look_ahead)) {
    expected_ = pending_->expected;
  }
  Proposal proposal;
  for (const auto& [token, ground] : expected_ | std::views::reverse | std::views::take(count)) {
    proposal.add(token, rates_.chance(static_cast<std::size_t>(ground)));
  }
  return proposal;
}

void GuideDrafter::Lookahead::append(std::string_view more, Ground ground) {
  layout.append(more);
  text += more;
  grounds.resize(text.size(), ground);
}

// Where the grammar leaves a choice, adds the likely one if there is any.
bool GuideDrafter::guess_at_choice(Lookahead& ahead, const Constraint& grammar) {
  const auto allows = [&](const std::string& more) {
    return !more.empty() && grammar.forced_after(ahead.text + more);
  };
  const auto add = [&](const std::string& more, Ground ground) {
    const bool allowed = allows(more);
    if (allowed) ahead.append(more, ground);
    return allowed;
  };
  using Place = JsonLayout::Place;
  const Place place = ahead.layout.place();
  if (place == Place::string || place == Place::outside) return false;
  if (place == Place::digit || place == Place::number) {
    const Ground ground = place == Place::digit ? Ground::end_of_digit : Ground::end_of_number;
    return add(",", ground) || add(ahead.layout.closing(), ground);
  }
  if (place == Place::value) {
    const std::string closing = ahead.layout.closing();
    return add(",", allows(closing) ? Ground::usual : Ground::habit) || add(closing, Ground::habit);
  }
  const JsonLayout::Gap gap = ahead.layout.gap();
  if (add(gap.text, gap.is_habit ? Ground::habit : Ground::usual)) return true;
  // More whitespace could come, so even the only type of value is not forced.
  if (allows("0") || allows("t")) return false;
  return add("\"", Ground::habit) || add("{", Ground::habit) || add("[", Ground::habit);
}

// False unless a token starts where `before` ends.
bool GuideDrafter::tokenize(const Lookahead& ahead, std::string_view before, Ground first) {
  std::vector<TokenId> tokens;
  try {
    tokens = tokenizer_->encode(std::string(before) + ahead.text, false);
  } catch (const InvalidRequest&) {
    return false;  // It starts or ends inside a character.
  }
  std::string_view text = ahead.text;
  for (const TokenId token : tokens | std::views::reverse) {
    const std::string_view piece = tokenizer_->piece(token);
    if (piece.empty() || !text.ends_with(piece) || std::cmp_greater_equal(token, vocab_size_))
      break;
    text.remove_suffix(piece.size());
    Ground ground = std::ranges::max(std::span(ahead.grounds).subspan(text.size(), piece.size()));
    if (piece.size() > 1 && std::isalpha(static_cast<unsigned char>(piece.back()))) {
      ground = std::max(ground, cuts_words_oddly_ ? Ground::odd_word : Ground::word);
    }
    // The model may prefer a last token that runs on into what it writes next.
    expected_.push_back({token, expected_.empty() ? std::max(ground, Ground::last_token) : ground});
    if (!text.empty()) continue;
    expected_.back().ground = std::max(expected_.back().ground, first);
    return true;
  }
  expected_.clear();
  return false;
}

}  // namespace tokendraw::engine
