#include "guide/match/matcher.h"

#include <atomic>

#include "guide/cpu_time.h"
#include "guide/grammar/guide_error.h"
#include "guide/match/masks.h"
#include "text/utf8.h"
#include "tokendraw/error.h"

namespace tokendraw::guide {
namespace {

constexpr std::size_t kRecentGrammars = 32;
// An automaton only grows. Past the first size its matchers move to a new one; past the second,
// which one text must then need for itself, the call fails.
constexpr std::size_t kUsualAutomatonBytes = 8 << 20;
constexpr std::size_t kMaxAutomatonBytes = 128 << 20;
constexpr std::size_t kMaxForcedBytes = 32;

// The only character that can come next, if there is just one and the text cannot end.
std::optional<char32_t> forced_character(Automaton& automaton, State state) {
  if (automaton.is_complete(state)) return std::nullopt;
  std::optional<char32_t> forced;
  Automaton::Edges& edges = automaton.edges(state);
  for (std::size_t edge = 0; edge < edges.cuts.size(); ++edge) {
    if (automaton.target(edges, edge) == State::dead) continue;
    const auto [first, last] = edges.range(edge);
    if (forced || first < last) return std::nullopt;
    forced = first;
  }
  return forced;
}

}  // namespace

// What the matchers of one grammar share. All but `is_full` needs the lock.
class Matchers::Shared {
 public:
  Shared(const std::shared_ptr<const Grammar>& grammar, const Matchers& owner)
      : automaton(grammar, [this] { check(); }),
        masks(automaton, owner.vocabulary_),
        call_time_(owner.call_time_) {}

  std::size_t bytes() const { return automaton.bytes() + masks.bytes(); }
  void begin_call() { deadline_.reset(); }

  std::mutex mutex;
  Automaton automaton;
  Masks masks;
  bool is_spoilt = false;             // By a call that was stopped midway.
  std::atomic<bool> is_full = false;  // It takes no more matchers.

 private:
  // Most calls end before the first check, and so never read the clock.
  void check() {
    const auto now = cpu_time();
    if (!deadline_) deadline_ = now + call_time_;
    if (now > *deadline_) {
      throw GuideError("the grammar takes too long for each token; make it less ambiguous");
    }
    if (bytes() > kMaxAutomatonBytes) {
      throw GuideError("the grammar takes too much memory to follow; make it less ambiguous");
    }
  }

  const std::chrono::nanoseconds call_time_;
  std::optional<std::chrono::nanoseconds> deadline_;
};

class Matchers::Matcher final : public Constraint {
 public:
  Matcher(std::shared_ptr<Matchers> owner, std::shared_ptr<const Grammar> grammar)
      : owner_(std::move(owner)),
        grammar_(std::move(grammar)),
        is_complete_(grammar_->accepts_empty()) {}

  std::unique_ptr<Constraint> fork() const override { return std::make_unique<Matcher>(*this); }
  bool is_complete() const override { return is_complete_; }

  bool fill_mask(std::span<std::uint32_t> mask) override {
    return with_automaton([&] {
      // A model's rows may be shorter than its tokenizer, as well as longer.
      const std::span allowed = shared_->masks.at(cursor_);
      const std::size_t words = std::min(mask.size(), allowed.size());
      std::copy_n(allowed.begin(), words, mask.begin());
      std::ranges::fill(mask.subspan(words), 0);
      return std::ranges::any_of(mask, std::identity{});
    });
  }

  void accept(TokenId token) override {
    const bool is_known =
        token >= 0 && static_cast<std::size_t>(token) < owner_->vocabulary_.size();
    if (!is_known || !with_automaton([&] { return advance(token); })) {
      throw InvalidRequest("guided_decoding",
                           "token " + std::to_string(token) + " cannot come next");
    }
    if (latest_.size() == kHistoryBlock) {
      history_ = std::make_shared<History>(std::exchange(latest_, {}), history_);
    }
    latest_.push_back(token);
  }

  // Only drafts ask this, and a draft must not fail a request.
  std::optional<std::string> forced_after(std::string_view text) const override try {
    Matcher ahead = *this;
    return ahead.with_automaton([&]() -> std::optional<std::string> {
      Automaton& automaton = ahead.shared_->automaton;
      Cursor& cursor = ahead.cursor_;
      if (!cursor.read(automaton, text)) return std::nullopt;
      std::string forced;
      while (cursor.partial.empty() && cursor.branches.size() == 1 &&
             forced.size() < kMaxForcedBytes) {
        const std::optional<char32_t> character =
            forced_character(automaton, cursor.branches[0].state);
        if (!character || !cursor.read(automaton, encode_utf8(*character))) break;
        forced += encode_utf8(*character);
      }
      return forced;
    });
  } catch (const InvalidRequest&) {
    return std::nullopt;
  }

 private:
  // The tokens so far, in blocks that forks share.
  struct History {
    std::vector<TokenId> tokens;
    std::shared_ptr<const History> before;
  };
  static constexpr std::size_t kHistoryBlock = 256;

  template <class Work>
  std::invoke_result_t<Work> with_automaton(Work work) {
    std::unique_lock<std::mutex> lock;
    if (shared_) lock = std::unique_lock(shared_->mutex);
    bool has_moved = false;
    while (!shared_ || shared_->is_spoilt || (!has_moved && shared_->bytes() > byte_limit_)) {
      lock = {};
      shared_ = owner_->share(grammar_);
      lock = std::unique_lock(shared_->mutex);
      has_moved = true;
    }
    try {
      if (has_moved) replay();
      shared_->begin_call();
      const auto result = work();
      if (shared_->bytes() > kUsualAutomatonBytes) shared_->is_full = true;
      return result;
    } catch (const std::exception& error) {
      shared_->is_spoilt = shared_->is_full = true;
      throw InvalidRequest("guided_decoding", error.what());
    }
  }

  bool advance(TokenId token) {
    Cursor next = cursor_;
    if (!shared_->masks.advance(next, token)) return false;
    cursor_ = std::move(next);
    is_complete_ = false;
    for (Branch& branch : cursor_.branches) {
      branch.values.settle();
      is_complete_ |= cursor_.partial.empty() && shared_->automaton.is_complete(branch.state);
    }
    return true;
  }

  // The limit doubles what the text itself needs, so replays take linear time in all.
  void replay() {
    std::vector<std::span<const TokenId>> blocks{latest_};
    for (auto* block = history_.get(); block != nullptr; block = block->before.get()) {
      blocks.emplace_back(block->tokens);
    }
    const std::size_t bytes_before = shared_->bytes();
    shared_->begin_call();
    cursor_ = {{{shared_->automaton.start()}}};
    for (; !blocks.empty(); blocks.pop_back()) {
      for (const TokenId token : blocks.back()) advance(token);
    }
    byte_limit_ = kUsualAutomatonBytes + 2 * (shared_->bytes() - bytes_before);
  }

  std::shared_ptr<Matchers> owner_;
  std::shared_ptr<const Grammar> grammar_;
  std::shared_ptr<Shared> shared_;
  std::size_t byte_limit_ = 0;
  Cursor cursor_;
  bool is_complete_;
  std::shared_ptr<const History> history_;
  std::vector<TokenId> latest_;
};

std::unique_ptr<Constraint> Matchers::start(std::shared_ptr<const Grammar> grammar) {
  return std::make_unique<Matcher>(shared_from_this(), std::move(grammar));
}

std::shared_ptr<Matchers::Shared> Matchers::share(const std::shared_ptr<const Grammar>& grammar) {
  // Making and freeing an automaton can be slow, so other grammars do not wait for either.
  std::list<std::shared_ptr<Shared>> dropped;
  std::shared_ptr<Shared> made;
  while (true) {
    std::unique_lock lock(mutex_);
    for (auto entry = recent_.begin(); entry != recent_.end();) {
      const auto current = entry++;
      if ((*current)->is_full) {
        dropped.splice(dropped.end(), recent_, current);
      } else if (&(*current)->automaton.grammar() == grammar.get()) {
        recent_.splice(recent_.begin(), recent_, current);
        return recent_.front();
      }
    }
    if (made) {
      recent_.push_front(made);
      if (recent_.size() > kRecentGrammars) dropped.splice(dropped.end(), recent_, --recent_.end());
      return made;
    }
    lock.unlock();
    made = std::make_shared<Shared>(grammar, *this);
  }
}

}  // namespace tokendraw::guide
