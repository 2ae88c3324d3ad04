// The `loop` variable of a running `for`. As in jinja2, the loop's `if` tests an item only when the
// loop reaches it or looks ahead to it, and so sees what earlier iterations did to a namespace.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "text/jinja/arguments.h"
#include "text/jinja/error.h"

namespace tokendraw::jinja {

class LoopState : public Loop {
 public:
  using Condition = std::function<bool(const Value&)>;

  LoopState(Value source, Condition condition)
      : source_(std::move(source)), condition_(std::move(condition)) {}

  bool has(std::size_t index) {
    while (items_.size() <= index && examined_ < source_.as_list().size()) {
      if (!condition_) unsupported("using 'loop' after its loop has ended");
      const Value& item = source_.as_list()[examined_++];
      if (condition_(item)) items_.push(item);
    }
    return index < items_.size();
  }

  const Value& move_to(std::size_t index) { return items_[index_ = index]; }

  // The condition refers to scopes that end with the loop, which a namespace can outlive.
  void finish() { condition_ = nullptr; }

  Value attribute(std::string_view name) override {
    const auto index = static_cast<std::int64_t>(index_);
    if (name == "index0") return Value::integer(index);
    if (name == "index") return Value::integer(index + 1);
    if (name == "first") return Value::boolean(index == 0);
    if (name == "last") return Value::boolean(!has(index_ + 1));
    if (name == "length") return Value::integer(length());
    if (name == "revindex") return Value::integer(length() - index);
    if (name == "revindex0") return Value::integer(length() - index - 1);
    if (name == "previtem") return index > 0 ? items_[index_ - 1] : Value::undefined(name);
    if (name == "nextitem") return has(index_ + 1) ? items_[index_ + 1] : Value::undefined(name);
    if (name == "depth") return Value::integer(1);
    if (name == "depth0") return Value::integer(0);
    unsupported("'loop." + std::string(name) + "'");
  }

 private:
  std::int64_t length() {
    has(SIZE_MAX);
    return static_cast<std::int64_t>(items_.size());
  }

  Value source_;
  Condition condition_;
  List items_;
  std::size_t examined_ = 0;
  std::size_t index_ = 0;
};

}  // namespace tokendraw::jinja
