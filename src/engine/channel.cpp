#include "engine/channel.h"

#include <utility>

namespace tokendraw {

void engine::Wakeup::ring() {
  {
    const std::scoped_lock lock(mutex_);
    rung_ = true;
  }
  ringing_.notify_one();
}

bool engine::Wakeup::answer(bool wait) {
  std::unique_lock lock(mutex_);
  if (wait) ringing_.wait(lock, [&] { return rung_; });
  return std::exchange(rung_, false);
}

bool engine::Wakeup::rings_within(std::chrono::nanoseconds time) {
  std::unique_lock lock(mutex_);
  return ringing_.wait_for(lock, time, [&] { return rung_; });
}

void engine::Wakeup::wait(const std::function<bool(bool)>& is_over,
                          std::optional<std::chrono::steady_clock::time_point> deadline) {
  std::unique_lock lock(mutex_);
  const auto ends = [&] { return is_over(rung_); };
  if (deadline) {
    ringing_.wait_until(lock, *deadline, ends);
  } else {
    ringing_.wait(lock, ends);
  }
}

void engine::Wakeup::nudge() {
  // Taking the lock keeps this from falling between a waiter's question and its sleep.
  mutex_.lock();
  mutex_.unlock();
  ringing_.notify_one();
}

void Generation::Channel::send(Output&& chunk) {
  const bool last = chunk.finished;
  {
    const std::scoped_lock lock(mutex);
    finished = last;
    if (pending_output) {
      pending_output->append(std::move(chunk));
    } else {
      pending_output = std::move(chunk);
    }
    // Under the lock, so that no call is in flight once the Generation is gone.
    if (notify) notify();
  }
  changed.notify_all();
  if (last) ended.notify_all();
}

Generation::Generation(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

Generation::Generation(Generation&&) noexcept = default;

Generation& Generation::operator=(Generation&& other) noexcept {
  const Generation dropped(std::exchange(channel_, std::move(other.channel_)));
  return *this;
}

Generation::~Generation() {
  if (!channel_) return;
  on_news(nullptr);
  cancel();
}

std::optional<Output> Generation::poll() {
  const std::scoped_lock lock(channel_->mutex);
  return std::exchange(channel_->pending_output, std::nullopt);
}

std::optional<Output> Generation::next() {
  std::unique_lock lock(channel_->mutex);
  channel_->changed.wait(lock, [&] { return channel_->pending_output || channel_->finished; });
  return std::exchange(channel_->pending_output, std::nullopt);
}

Output Generation::wait() {
  std::unique_lock lock(channel_->mutex);
  channel_->ended.wait(lock, [&] { return channel_->finished; });
  return std::exchange(channel_->pending_output, std::nullopt).value_or(Output{.finished = true});
}

void Generation::cancel() {
  {
    const std::scoped_lock lock(channel_->mutex);
    if (channel_->finished) return;
  }
  if (!channel_->cancelled.exchange(true)) channel_->wakeup->ring();
}

void Generation::on_news(std::function<void()> notify) {
  const std::scoped_lock lock(channel_->mutex);
  channel_->notify.swap(notify);
  if (channel_->notify && channel_->pending_output) channel_->notify();
}

}  // namespace tokendraw
