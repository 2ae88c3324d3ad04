#include "engine/reasoning.h"

#include <algorithm>
#include <utility>

#include "decode/token_mask.h"
#include "engine/prepared_request.h"
#include "tokendraw/error.h"

namespace tokendraw::engine {
namespace {

// Keeps the marker's leading line breaks, after which the model is used to see it.
std::vector<Reasoning::MarkerToken> spell_marker(std::string_view marker,
                                                 const PreparedRequest& prepared) {
  const std::string_view bare = bare_marker(marker);
  if (bare.empty()) return {};
  const std::size_t breaks = marker.find_first_not_of('\n');
  std::string_view left = marker.substr(0, breaks + bare.size());
  const Tokenizer& tokenizer = *prepared.tokenizer;
  std::vector<Reasoning::MarkerToken> tokens;
  // The spaces that SentencePiece adds are skipped. A line break keeps the first one from merging.
  const std::string lead = tokenizer.info().adds_space_prefix ? "\n" : "";
  for (const TokenId token : tokenizer.encode(lead + std::string(left), false)) {
    const std::string_view piece = tokenizer.piece(token);
    if (piece.empty() || !left.starts_with(piece) ||
        std::cmp_greater_equal(token, prepared.vocabulary.size)) {
      continue;
    }
    tokens.push_back({token, bare.size() - std::min(bare.size(), left.size())});
    left.remove_prefix(piece.size());
  }
  if (!left.empty()) {
    throw InvalidRequest("reasoning", "the model has no tokens for " + std::string(bare));
  }
  return tokens;
}

// Counts a sequence's reasoning, and at the budget spells out the closing marker.
class ReasoningBudget {
 public:
  ReasoningBudget(std::shared_ptr<const Reasoning> reasoning, std::int64_t tokens, bool is_healing)
      : reasoning_(std::move(reasoning)),
        cursor_(reasoning_->start),
        left_(tokens),
        is_healing_(is_healing) {}

  std::optional<TokenId> operator()(TokenId last) {
    if (last >= 0) {
      left_ -= cursor_.is_reasoning() ? 1 : 0;
      cursor_.push(reasoning_->tokenizer.piece(last));
    }
    if (left_ > 0 || !cursor_.is_reasoning() || (last < 0 && is_healing_)) return std::nullopt;
    const auto& tokens = reasoning_->close_tokens;
    if (next_ == 0) {
      // The model may have begun the marker by itself.
      const auto begun =
          std::ranges::find(tokens, cursor_.matched(), &Reasoning::MarkerToken::matched);
      if (begun != tokens.end()) next_ = begun - tokens.begin();
    }
    return tokens.at(next_++).token;
  }

 private:
  std::shared_ptr<const Reasoning> reasoning_;
  ReasoningCursor cursor_;
  std::int64_t left_;
  bool is_healing_;  // Then the first token has to give the prompt's end again.
  std::size_t next_ = 0;
};

// A guide takes whole tokens, so no token may hold both a marker's end and the answer's start.
class GuideAfterReasoning final : public Constraint {
 public:
  GuideAfterReasoning(std::shared_ptr<const Reasoning> reasoning, std::unique_ptr<Constraint> guide)
      : reasoning_(std::move(reasoning)), cursor_(reasoning_->start), start_(std::move(guide)) {
    if (!cursor_.is_reasoning()) guide_ = start_->fork();
  }

  GuideAfterReasoning(const GuideAfterReasoning& other)
      : reasoning_(other.reasoning_),
        cursor_(other.cursor_),
        start_(other.start_),
        guide_(other.guide_ ? other.guide_->fork() : nullptr) {}

  std::unique_ptr<Constraint> fork() const override {
    return std::make_unique<GuideAfterReasoning>(*this);
  }

  bool fill_mask(std::span<std::uint32_t> mask) override {
    if (cursor_.phase() == Phase::answer) return guide_->fill_mask(mask);
    if (!guide_ || !guide_->fill_mask(mask)) {
      std::ranges::fill(mask, cursor_.is_reasoning() ? ~0U : 0U);
    }
    const TokenIndex::Straddlers& straddlers = *reasoning_->straddlers;
    if (cursor_.phase() == Phase::opening) {
      for (const auto& [token, matched] : reasoning_->open_tokens) {
        if (matched == cursor_.matched()) decide(token, mask);
      }
    } else if (cursor_.phase() == Phase::closed || cursor_.matched() > 0) {
      for (const TokenId token : straddlers.continuing) decide(token, mask);
    }
    if (cursor_.is_reasoning()) {
      for (const TokenId token : straddlers.holding) decide(token, mask);
    }
    return decode::allows_any(mask);
  }

  void accept(TokenId token) override {
    cursor_.push(reasoning_->tokenizer.piece(token));
    const Phase phase = cursor_.phase();
    // The start of the opening marker may yet turn out to be the answer's.
    if (phase == Phase::answer || (phase == Phase::opening && guide_allows(token))) {
      guide_->accept(token);
    } else if (phase == Phase::closed) {
      guide_ = start_->fork();
    } else {
      guide_.reset();
    }
  }

  bool is_complete() const override { return guide_ && guide_->is_complete(); }

  std::optional<std::string> forced_after(std::string_view text) const override {
    return cursor_.phase() == Phase::answer ? guide_->forced_after(text) : std::nullopt;
  }

 private:
  using Phase = ReasoningCursor::Phase;

  // Leaves a token to the guide if all of it is answer. Else allows it if none of it is.
  void decide(TokenId token, std::span<std::uint32_t> mask) const {
    const std::string_view piece = reasoning_->tokenizer.piece(token);
    const std::size_t answer = ReasoningCursor(cursor_).push(piece).answer.size();
    if (answer < piece.size()) (answer == 0 ? decode::allow : decode::forbid)(mask, token);
  }

  bool guide_allows(TokenId token) {
    decode::TokenMask mask(mask_words(reasoning_->tokenizer.info().size));
    return guide_ && guide_->fill_mask(mask) && decode::allows(mask, token);
  }

  std::shared_ptr<const Reasoning> reasoning_;
  ReasoningCursor cursor_;
  std::shared_ptr<const Constraint> start_;
  std::unique_ptr<Constraint> guide_;  // Null while the text cannot be the answer.
};

}  // namespace

Reasoning::Reasoning(const ReasoningMarkers& markers, const PreparedRequest& prepared,
                     const TokenIndex& index)
    : tokenizer(*prepared.tokenizer),
      open(bare_marker(markers.open)),
      close(bare_marker(markers.close)),
      start(open, close, markers.is_open, prepared.healed_bytes()) {
  if (prepared.params.thinking_token_budget) close_tokens = spell_marker(markers.close, prepared);
  if (!prepared.params.guided_decoding) return;
  if (!markers.is_open) open_tokens = spell_marker(markers.open, prepared);
  straddlers = index.straddling(close);
}

void prepare_reasoning(const std::optional<ReasoningMarkers>& markers, PreparedRequest& prepared,
                       const TokenIndex& index) {
  std::optional<std::int64_t>& budget = prepared.params.thinking_token_budget;
  if (!markers && budget) {
    throw InvalidRequest("thinking_token_budget",
                         "needs a chat, whose template says how the model marks its reasoning");
  }
  if (!markers || bare_marker(markers->close).empty() ||
      (!markers->is_open && bare_marker(markers->open).empty())) {
    budget.reset();
    return;
  }
  prepared.reasoning = std::make_shared<const Reasoning>(*markers, prepared, index);
  if (!budget) return;
  prepared.vocabulary.force_next =
      ReasoningBudget(prepared.reasoning, *budget, prepared.taken_back.has_value());
}

std::unique_ptr<Constraint> after_reasoning(std::shared_ptr<const Reasoning> reasoning,
                                            std::unique_ptr<Constraint> guide) {
  return std::make_unique<GuideAfterReasoning>(std::move(reasoning), std::move(guide));
}

}  // namespace tokendraw::engine
