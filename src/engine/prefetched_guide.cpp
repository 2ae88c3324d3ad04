#include "engine/prefetched_guide.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <vector>

#include "decode/token_mask.h"

namespace tokendraw::engine {

struct PrefetchedGuide::Position {
  explicit Position(std::shared_ptr<GuideQueue> owner) : queue(std::move(owner)) {}
  Position(const Position&) = delete;

  // What a slow guide has built up takes long to free, too.
  ~Position() {
    if (!guide || !queue->is_slow()) return;
    queue->post(GuideWork::draft, [last = std::shared_ptr<Constraint>(std::move(guide))] {});
  }

  const std::shared_ptr<GuideQueue> queue;

  // Only the queue's jobs touch these. `parent` goes once `guide` has moved past `token`.
  std::shared_ptr<Position> parent;
  TokenId token = 0;
  std::unique_ptr<Constraint> guide;

  // The engine's thread may read these once is_ready is set.
  decode::TokenMask mask;
  bool allows_any = false;
  bool is_complete = false;
  std::exception_ptr error;
  std::atomic<bool> is_ready = false;

  // Only the engine's thread touches these.
  std::vector<std::pair<TokenId, std::weak_ptr<Position>>> children;

  // A parent's mask is always made before its child is reached.
  void reach() try {
    const std::shared_ptr<Position> from = std::exchange(parent, nullptr);
    if (!from) return;
    if (from->error) std::rethrow_exception(from->error);
    if (!decode::allows(from->mask, token)) throw std::logic_error("the guide forbids this token");
    mask.resize(from->mask.size());
    guide = from->guide->fork();
    guide->accept(token);
  } catch (...) {
    error = std::current_exception();
  }

  void make_mask() {
    try {
      queue->check_budget();
      reach();
      if (!error) {
        allows_any = guide->fill_mask(mask);
        if (!allows_any) std::ranges::fill(mask, 0);
        is_complete = guide->is_complete();
      }
    } catch (...) {
      parent.reset();
      error = std::current_exception();
    }
    is_ready = true;
  }
};

void PrefetchedGuide::start(std::shared_ptr<GuideQueue> queue, std::unique_ptr<Constraint> guide,
                            std::size_t vocab_size,
                            std::function<void(std::unique_ptr<Constraint>)> done) {
  const PrefetchedGuide first(std::make_shared<Position>(std::move(queue)));
  first.position_->guide = std::move(guide);
  first.position_->mask.resize(mask_words(vocab_size));
  first.queue().post(GuideWork::draw, [first, done = std::move(done)] {
    first.position_->make_mask();
    done(first.fork());
  });
}

std::unique_ptr<Constraint> PrefetchedGuide::fork() const {
  return std::make_unique<PrefetchedGuide>(*this);
}

const PrefetchedGuide::Position& PrefetchedGuide::ready_position() const {
  if (!is_ready()) throw std::logic_error("a guide's mask was used before it was ready");
  if (position_->error) std::rethrow_exception(position_->error);
  return *position_;
}

bool PrefetchedGuide::fill_mask(std::span<std::uint32_t> mask) {
  const Position& position = ready_position();
  std::ranges::copy(position.mask, mask.begin());
  return position.allows_any;
}

bool PrefetchedGuide::is_complete() const { return ready_position().is_complete; }
GuideQueue& PrefetchedGuide::queue() const { return *position_->queue; }
bool PrefetchedGuide::is_ready() const { return position_->is_ready; }

bool PrefetchedGuide::await(GuideWork work) const {
  return queue().await(position_->is_ready, work);
}

PrefetchedGuide PrefetchedGuide::after(TokenId token, GuideWork work) const {
  for (const auto& [taken, child] : position_->children) {
    if (taken != token) continue;
    if (std::shared_ptr<Position> known = child.lock()) return PrefetchedGuide(std::move(known));
  }
  auto next = std::make_shared<Position>(position_->queue);
  next->parent = position_;
  next->token = token;
  position_->children.emplace_back(token, next);
  queue().post(work, [wanted = std::weak_ptr(next)] {
    if (const auto position = wanted.lock()) position->make_mask();
  });
  return PrefetchedGuide(std::move(next));
}

void PrefetchedGuide::look_ahead(std::function<void(const Constraint*)> look) const {
  queue().post(GuideWork::look_ahead, [wanted = std::weak_ptr(position_), look = std::move(look)] {
    const auto position = wanted.lock();
    if (position) position->reach();
    look(position && !position->error ? position->guide.get() : nullptr);
  });
}

bool await_mask(const SequenceState& state, GuideWork work) {
  const PrefetchedGuide* guide = PrefetchedGuide::of(state);
  return !guide || guide->await(work);
}

std::optional<Ending> accept_draft(SequenceState& state, TokenId token) {
  const PrefetchedGuide* guide = PrefetchedGuide::of(state);
  if (!guide) return state.accept(token);
  const PrefetchedGuide next = guide->after(token, GuideWork::draft);
  if (state.can_exhaust_grammar() && !next.await(GuideWork::draft)) return std::nullopt;
  return state.accept(token);
}

}  // namespace tokendraw::engine
