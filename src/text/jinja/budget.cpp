#include "text/jinja/budget.h"

#include "text/jinja/error.h"

namespace tokendraw::jinja {
namespace {

thread_local Budget* current = nullptr;

[[noreturn]] void exceed(const char* what, std::size_t limit, const char* unit) {
  throw Error(std::string(what) + " exceeds the limit of " + std::to_string(limit) + " " + unit);
}

}  // namespace

Budget::Budget(const Limits& limits) : limits_(limits), outer_(current) { current = this; }

Budget::~Budget() { current = outer_; }

void spend(std::size_t steps) {
  if (current == nullptr) return;
  if (steps > current->limits_.steps - current->steps_) {
    exceed("rendering", current->limits_.steps, "steps");
  }
  current->steps_ += steps;
}

void append(std::string& text, std::string_view more) {
  if (current != nullptr && text.size() + more.size() > current->limits_.text_bytes) {
    exceed("the text", current->limits_.text_bytes, "bytes");
  }
  spend_bytes(more.size());
  text += more;
}

MemoryCharge::MemoryCharge() : budget_(current) {}

MemoryCharge::~MemoryCharge() {
  if (budget_ != nullptr) budget_->memory_bytes_ -= bytes_;
}

void MemoryCharge::grow(std::size_t bytes) {
  if (budget_ == nullptr) return;
  if (bytes > budget_->limits_.memory_bytes - budget_->memory_bytes_) {
    exceed("memory", budget_->limits_.memory_bytes, "bytes");
  }
  budget_->memory_bytes_ += bytes;
  bytes_ += bytes;
}

void check_nesting(int depth, int limit) {
  if (depth > limit) exceed("nesting", limit, "levels");
}

DepthGuard::DepthGuard(int& depth, int limit) : depth_(depth) {
  check_nesting(depth + 1, limit);
  ++depth;
}

}  // namespace tokendraw::jinja
