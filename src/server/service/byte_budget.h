#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace tokendraw::server {

// Bounds the bytes that some things hold together. One alone always has room, however large.
// Thread-safe.
class ByteBudget {
 public:
  explicit ByteBudget(std::size_t limit) : limit_(limit) {}

  // Counts the bytes for as long as the result lives, which may be longer than this object does.
  // Null if there is no room.
  std::shared_ptr<void> hold(std::size_t bytes) const {
    std::size_t before = *held_;
    do {
      if (before > 0 && before + bytes > limit_) return nullptr;
    } while (!held_->compare_exchange_weak(before, before + bytes));
    return {held_.get(), [held = held_, bytes](void*) { *held -= bytes; }};
  }

 private:
  std::size_t limit_;
  std::shared_ptr<std::atomic<std::size_t>> held_ = std::make_shared<std::atomic<std::size_t>>(0);
};

// A pointer to the same thing, which keeps `hold` too.
template <typename T>
std::shared_ptr<T> with_hold(std::shared_ptr<T> pointer, std::shared_ptr<void> hold) {
  T* const address = pointer.get();
  return {address, [pointer = std::move(pointer), hold = std::move(hold)](T*) {}};
}

}  // namespace tokendraw::server
