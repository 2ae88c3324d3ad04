#include "guide/matcher.h"

#include <algorithm>
#include <ctime>

#include "tokendraw/error.h"

namespace tokendraw::guide {
namespace {

constexpr int kGraceTokens = 10;
constexpr std::chrono::milliseconds kQuickCall{5};

// Unlike the wall clock, it does not blame a grammar for a busy machine.
std::chrono::nanoseconds thread_time() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

Matcher::Matcher(const xgrammar::CompiledGrammar& grammar,
                 std::shared_ptr<const GrammarVocabulary> vocabulary,
                 std::chrono::nanoseconds token_time)
    : matcher_(grammar), vocabulary_(std::move(vocabulary)), token_time_(token_time) {}

std::unique_ptr<Constraint> Matcher::fork() const {
  std::unique_ptr<Matcher> copy(new Matcher(*this));
  copy->matcher_ = matcher_.Fork();
  return copy;
}

bool Matcher::fill_mask(std::span<std::uint32_t> mask) {
  const auto started = thread_time();
  const std::span valid = vocabulary_->valid_in(utf8_);
  // A model's rows may be shorter than its tokenizer, as well as longer.
  std::vector<std::uint32_t> spare(mask.size() < valid.size() ? valid.size() : 0);
  std::uint32_t* words = spare.empty() ? mask.data() : spare.data();
  auto size = static_cast<std::int64_t>(valid.size());
  DLTensor tensor{words, {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &size, nullptr, 0};
  matcher_.FillNextTokenBitmask(&tensor);

  const std::size_t shared = std::min(mask.size(), valid.size());
  std::uint32_t any = 0;
  for (std::size_t i = 0; i < shared; ++i) any |= mask[i] = words[i] & valid[i];
  std::ranges::fill(mask.subspan(shared), 0);
  charge(started);
  return any != 0;
}

void Matcher::accept(TokenId token) {
  const auto started = thread_time();
  const auto id = static_cast<std::size_t>(token);
  const std::span valid = vocabulary_->valid_in(utf8_);
  if (id / 32 >= valid.size() || (valid[id / 32] >> id % 32 & 1) == 0 ||
      !matcher_.AcceptToken(token)) {
    throw InvalidRequest("guided_decoding", "token " + std::to_string(token) + " cannot come next");
  }
  utf8_ = vocabulary_->after(utf8_, token);
  excess_time_ = std::max(excess_time_ - token_time_, {});
  charge(started);
}

bool Matcher::is_complete() const { return utf8_ == Utf8State::between && matcher_.IsCompleted(); }

// Only drafts ask this, and a draft must not fail a request. So its time is not charged, and a slow
// grammar gets no more drafts instead.
std::optional<std::string> Matcher::forced_after(std::string_view text) const {
  if (is_slow_to_look_ahead_ || excess_time_ > kQuickCall) return std::nullopt;
  const auto started = thread_time();
  std::optional<std::string> forced;
  if (matcher_.AcceptString(std::string(text))) {
    forced = matcher_.FindJumpForwardString();
    matcher_.Rollback(1);
  }
  is_slow_to_look_ahead_ = thread_time() - started > kQuickCall;
  return forced;
}

void Matcher::charge(std::chrono::nanoseconds started) {
  excess_time_ += thread_time() - started;
  if (excess_time_ > kGraceTokens * token_time_) {
    throw InvalidRequest("guided_decoding",
                         "the grammar takes too long for each token; make it less ambiguous");
  }
}

}  // namespace tokendraw::guide
