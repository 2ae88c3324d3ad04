#include "engine/token_index.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "text/utf8.h"
#include "tokendraw/error.h"

namespace tokendraw::engine {
namespace {

constexpr std::size_t kMostKnown = 16;
constexpr std::size_t kLongestBreakerTail = 20;  // In tokens; libllama matches no more.

// Nothing if no tokens spell it, as when it starts inside a character.
std::optional<std::vector<TokenId>> breaker_tail(const Tokenizer& tokenizer, std::string_view text,
                                                 TokenId size) {
  std::vector<TokenId> tail;
  try {
    tail = tokenizer.encode(text, false);
  } catch (const InvalidRequest&) {
    return std::nullopt;
  }
  tail.resize(std::min(tail.size(), kLongestBreakerTail));
  if (std::ranges::any_of(tail, [&](TokenId id) { return id >= size; })) return std::nullopt;
  return tail;
}

}  // namespace

TokenIndex::TokenIndex(const Tokenizer& tokenizer, std::size_t vocab_size)
    : tokenizer_(tokenizer),
      size_(static_cast<TokenId>(std::min(tokenizer.info().size, vocab_size))) {}

bool TokenIndex::is_text(TokenId token) const {
  return token < size_ && !tokenizer_.piece(token).empty() && !tokenizer_.is_special(token) &&
         std::ranges::count(tokenizer_.info().eos_ids, token) == 0;
}

std::vector<TokenId> TokenIndex::starting_with(std::string_view prefix) const {
  std::call_once(is_sorted_, [this] {
    std::vector<std::pair<std::string_view, TokenId>> pieces;
    for (TokenId id = 0; id < size_; ++id) {
      if (is_text(id)) pieces.emplace_back(tokenizer_.piece(id), id);
    }
    std::sort(pieces.begin(), pieces.end());
    by_piece_.reserve(pieces.size());
    for (const auto& [piece, id] : pieces) by_piece_.push_back(id);
  });
  const auto found = std::ranges::equal_range(by_piece_, prefix, {}, [&](TokenId id) {
    return tokenizer_.piece(id).substr(0, prefix.size());
  });
  return {found.begin(), found.end()};
}

std::shared_ptr<const TokenIndex::Breakers> TokenIndex::spell_breakers(
    const std::vector<std::string>& breakers) const {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = known_breakers_.find(breakers); known != known_breakers_.end()) {
      return known->second;
    }
  }
  if (!std::ranges::all_of(breakers, [](const std::string& text) { return is_utf8(text); })) {
    throw InvalidRequest("dry_sequence_breakers", "must be valid UTF-8");
  }
  const auto spellings = std::make_shared<Breakers>();
  for (const std::string& breaker : breakers) spell(breaker, *spellings);

  const std::scoped_lock lock(mutex_);
  if (known_breakers_.size() == kMostKnown) known_breakers_.clear();
  return known_breakers_[breakers] = spellings;
}

void TokenIndex::spell(std::string_view breaker, Breakers& spellings) const {
  // By how many of the breaker's bytes they end in; at 0, the tokens that hold all of it.
  std::vector<std::vector<TokenId>> heads(breaker.size());
  for (TokenId id = 0; id < size_; ++id) {
    std::string_view piece = tokenizer_.piece(id);
    // libllama detokenizes each token alone, which drops the space that SentencePiece adds.
    if (tokenizer_.info().adds_space_prefix && piece.starts_with(' ')) piece.remove_prefix(1);
    if (piece.find(breaker) != std::string_view::npos) {
      heads[0].push_back(id);
      continue;
    }
    for (std::size_t cut = 1; cut < breaker.size() && cut <= piece.size(); ++cut) {
      if (piece.ends_with(breaker.substr(0, cut))) heads[cut].push_back(id);
    }
  }
  spellings.push_back({std::move(heads[0])});
  for (std::size_t cut = 1; cut < breaker.size(); ++cut) {
    if (heads[cut].empty()) continue;
    if (auto tail = breaker_tail(tokenizer_, breaker.substr(cut), size_)) {
      spellings.push_back({std::move(heads[cut]), std::move(*tail)});
    }
  }
}

std::shared_ptr<const TokenIndex::Straddlers> TokenIndex::straddling(
    const std::string& marker) const {
  const std::scoped_lock lock(mutex_);
  if (const auto known = known_straddlers_.find(marker); known != known_straddlers_.end())
    return known->second;
  Straddlers found;
  for (TokenId id = 0; id < size_; ++id) {
    const std::string_view piece = tokenizer_.piece(id);
    bool continues = piece.starts_with('\n');
    for (std::size_t end = 1; end < std::min(piece.size(), marker.size()); ++end) {
      continues |= piece[end - 1] == marker.back() && marker.ends_with(piece.substr(0, end));
    }
    if (continues) found.continuing.push_back(id);
    if (piece.size() > marker.size() && piece.find(marker) != piece.npos)
      found.holding.push_back(id);
  }
  if (known_straddlers_.size() == kMostKnown) known_straddlers_.clear();
  return known_straddlers_[marker] = std::make_shared<const Straddlers>(std::move(found));
}

}  // namespace tokendraw::engine
