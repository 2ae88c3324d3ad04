#include "tokendraw/sequence.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "decode/dry.h"
#include "decode/ngram_bans.h"
#include "decode/rules.h"
#include "decode/spared_edits.h"
#include "decode/token_edits.h"
#include "params/validate.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

// Owns a Constraint or nothing, and forks it when copied.
class OwnedConstraint {
 public:
  explicit OwnedConstraint(std::unique_ptr<Constraint> constraint)
      : constraint_(std::move(constraint)) {}
  OwnedConstraint(const OwnedConstraint& other)
      : constraint_(other.constraint_ ? other.constraint_->fork() : nullptr) {}

  Constraint* get() const { return constraint_.get(); }

 private:
  std::unique_ptr<Constraint> constraint_;
};

std::span<const TokenId> checked_prompt(std::span<const TokenId> prompt, std::size_t vocab_size) {
  check_ids("prompt", prompt, vocab_size);
  return prompt;
}

}  // namespace

class SequenceState::Impl {
 public:
  Impl(const SamplingParams& params, std::span<const TokenId> prompt, const Vocabulary& vocabulary,
       std::unique_ptr<Constraint> constraint)
      : rules_(std::make_shared<const decode::Rules>(params, vocabulary, constraint != nullptr)),
        constraint_(std::move(constraint)),
        edits_(params, rules_->sparse_bias, checked_prompt(prompt, vocabulary.size),
               vocabulary.size),
        force_next_(vocabulary.force_next),
        filters_(rules_->filters) {
    note_forced_token(-1);
    const bool bans_ngrams = params.no_repeat_ngram_size > 0;
    if (bans_ngrams || decode::uses_dry(params) || edits_.has_window()) text_.emplace(prompt);
    if (bans_ngrams) ngrams_.emplace(*params.no_repeat_ngram_size, *text_);
    if (decode::uses_dry(params)) dry_.emplace(params, vocabulary, *text_);
    const auto tail = prompt.last(std::min(prompt.size(), rules_->bad_words.reach()));
    recent_.assign(tail.begin(), tail.end());
    if (rules_->max_tokens == 0) {
      ending_ = Ending::length;
    } else if (grammar_is_exhausted()) {
      ending_ = Ending::grammar;
    } else {
      check_first_step();
    }
  }

  RowParams next_row() {
    if (ending_ != Ending::none) throw std::logic_error("next_row: the sequence has ended");
    if (!forced_mask_.empty()) return row_with({.mask = forced_mask_});
    prepare();
    RowEdits edits{constraint_.get() ? grammar_mask_ : rules_->mask_at(length_), rules_->dense_bias,
                   edits_.list(), edits_.penalties()};
    if (spared_token() >= 0) {
      if (!healing_edits_) healing_edits_.emplace(edits, spared_token());
      edits = healing_edits_->with_mask(edits.mask);
    }
    return row_with(edits);
  }

  Ending accept(TokenId token) {
    if (ending_ != Ending::none) throw std::logic_error("accept: the sequence has ended");
    check_ids("token", {&token, 1}, rules_->vocab_size);
    const Ending ending = ending_after(token);
    ++length_;
    healing_edits_.reset();
    if (ending == Ending::none || ending == Ending::length) {
      if (constraint_.get()) constraint_.get()->accept(token);
      remember(token);
      decay_top_p(token);
      note_forced_token(token);
      is_prepared_ = false;
      ending_ = grammar_is_exhausted() ? Ending::grammar : ending;
    } else {
      ending_ = ending;
    }
    return ending_;
  }

  Ending ending_after(TokenId token) const {
    const Ending by_length = length_ + 1 >= rules_->max_tokens ? Ending::length : Ending::none;
    if (length_ == 0 && token == rules_->taken_back) return by_length;
    if (rules_->eos_ends && std::ranges::binary_search(rules_->eos_ids, token)) return Ending::eos;
    if (std::ranges::binary_search(rules_->stop_ids, token)) return Ending::stop_token;
    return by_length;
  }

 private:
  friend class SequenceState;

  // The token that healing took back, at the first step. Otherwise -1.
  TokenId spared_token() const { return length_ == 0 ? rules_->taken_back : -1; }

  RowParams row_with(const RowEdits& edits) const {
    return {filters_, rules_->seed, index_, static_cast<std::uint32_t>(length_), edits};
  }

  void note_forced_token(TokenId last) {
    if (!force_next_) return;
    forced_mask_.clear();
    const std::optional<TokenId> forced = force_next_(last);
    if (!forced) return;
    check_ids("force_next", {&*forced, 1}, rules_->vocab_size);
    forced_mask_.resize(mask_words(rules_->vocab_size));
    decode::allow(forced_mask_, *forced);
  }

  void remember(TokenId token) {
    edits_.count(token);
    recent_.push_back(token);
    if (recent_.size() > rules_->bad_words.reach()) recent_.erase(recent_.begin());
    if (!text_) return;
    text_->append(token);
    edits_.forget(*text_);
    if (ngrams_) ngrams_->follow(*text_);
    if (dry_) dry_->follow(*text_);
  }

  void decay_top_p(TokenId token) {
    if (rules_->top_p_decay == 1) return;
    filters_.top_p = token == rules_->top_p_reset_id
                         ? rules_->filters.top_p
                         : std::max(filters_.top_p * rules_->top_p_decay, rules_->top_p_min);
  }

  // Works out the next draw's mask, DRY penalties and bans, once.
  void prepare() {
    if (is_prepared_) return;
    if (dry_) {
      for (const TokenEdit& edit : dry_->penalties(*text_)) edits_.lower(edit.token, edit.offset);
    }
    bans_.clear();
    rules_->bad_words.append_bans(recent_, bans_);
    if (ngrams_) ngrams_->append_bans(bans_);
    append_early_ends(bans_);
    std::erase(bans_, spared_token());
    if (constraint_.get()) {
      fill_grammar_mask(grammar_mask_);
      for (const TokenId id : bans_) decode::forbid(grammar_mask_, id);
    } else {
      for (const TokenId id : bans_) edits_.ban(id);
    }
    bans_.clear();
    is_prepared_ = true;
  }

  void append_early_ends(std::vector<TokenId>& bans) const {
    if (length_ >= rules_->min_tokens) return;
    bans.insert(bans.end(), rules_->end_ids.begin(), rules_->end_ids.end());
  }

  void fill_grammar_mask(decode::TokenMask& mask) const {
    mask.resize(rules_->mask.size());
    if (!constraint_.get()->fill_mask(mask)) std::ranges::fill(mask, 0);
    const auto set = constraint_.get()->is_complete() ? decode::allow : decode::forbid;
    for (const TokenId id : rules_->end_ids) set(mask, id);
    decode::intersect(mask, rules_->mask_at(length_));
  }

  // A complete text must not fail because the model has no EOS id, or because that id is banned.
  bool grammar_is_exhausted() {
    if (!rules_->can_exhaust_grammar || !constraint_.get()->is_complete()) return false;
    prepare();
    return !decode::allows_any(grammar_mask_);
  }

  // Refuses a request whose first draw has no token, and names the rule that took the last one.
  void check_first_step() {
    if (!forced_mask_.empty()) return;
    prepare();
    if (constraint_.get() && decode::allows_any(grammar_mask_)) return;
    if (!constraint_.get() && (edits_.list().empty() || spared_token() >= 0)) return;

    decode::TokenMask left = rules_->mask_at(0);
    if (left.empty()) left = decode::first_ids(rules_->vocab_size, rules_->vocab_size);
    const auto take = [&left](const char* field, std::span<const TokenId> ids) {
      for (const TokenId id : ids) decode::forbid(left, id);
      if (!decode::allows_any(left)) throw InvalidRequest(field, "leaves no token to start with");
    };
    if (constraint_.get()) fill_grammar_mask(left);
    take("guided_decoding", {});
    std::vector<TokenId> bans;
    rules_->bad_words.append_bans(recent_, bans);
    take("bad_token_ids", bans);
    if (ngrams_) ngrams_->append_bans(bans);
    take("no_repeat_ngram_size", bans);
    append_early_ends(bans);
    take("min_tokens", bans);
  }

  std::shared_ptr<const decode::Rules> rules_;
  OwnedConstraint constraint_;
  decode::TokenEdits edits_;
  std::optional<decode::TokenHistory> text_;  // Only if a rule looks far back.
  std::optional<decode::NgramBans> ngrams_;
  std::optional<decode::Dry> dry_;
  std::optional<decode::SparedEdits> healing_edits_;
  std::vector<TokenId> recent_;  // As many last tokens as a bad word can reach.
  std::vector<TokenId> bans_;    // Scratch.
  decode::TokenMask grammar_mask_;
  bool is_prepared_ = false;
  std::function<std::optional<TokenId>(TokenId)> force_next_;
  decode::TokenMask forced_mask_;  // Empty unless the next token is forced.
  Filters filters_;
  std::uint32_t index_ = 0;
  std::size_t length_ = 0;
  Ending ending_ = Ending::none;
};

SequenceState::SequenceState(const SamplingParams& params, std::span<const TokenId> prompt,
                             const Vocabulary& vocabulary, std::unique_ptr<Constraint> constraint)
    : impl_(std::make_unique<Impl>(params, prompt, vocabulary, std::move(constraint))) {}

SequenceState::SequenceState(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
SequenceState::SequenceState(SequenceState&&) noexcept = default;
SequenceState& SequenceState::operator=(SequenceState&&) noexcept = default;
SequenceState::~SequenceState() = default;

SequenceState SequenceState::fork() const { return SequenceState(std::make_unique<Impl>(*impl_)); }

SequenceState SequenceState::fork(std::uint32_t index) const {
  SequenceState copy = fork();
  copy.impl_->index_ = index;
  return copy;
}

RowParams SequenceState::next_row() { return impl_->next_row(); }
Ending SequenceState::accept(TokenId token) { return impl_->accept(token); }
Ending SequenceState::ending_after(TokenId token) const { return impl_->ending_after(token); }
bool SequenceState::can_exhaust_grammar() const { return impl_->rules_->can_exhaust_grammar; }
Ending SequenceState::ending() const { return impl_->ending_; }
std::size_t SequenceState::length() const { return impl_->length_; }
std::uint64_t SequenceState::seed() const { return impl_->rules_->seed; }
std::size_t SequenceState::vocab_size() const { return impl_->rules_->vocab_size; }
const Constraint* SequenceState::constraint() const { return impl_->constraint_.get(); }

}  // namespace tokendraw
