#include "engine/json_layout.h"

#include <algorithm>
#include <utility>

namespace tokendraw::engine {
namespace {

// These bound the work and the memory for a text that is not JSON.
constexpr std::size_t kLongestGap = 64;
constexpr std::size_t kDeepestIndent = 16;

}  // namespace

void JsonLayout::append(std::string_view text) {
  for (const char byte : text) append(byte);
}

void JsonLayout::append(char byte) {
  if (closers_.empty() && byte != '{' && byte != '[') return;
  if (place_ == Place::string) {
    if (!std::exchange(escaped_, !escaped_ && byte == '\\') && byte == '"') place_ = Place::value;
    return;
  }
  if (byte == ' ' || byte == '\n' || byte == '\t') {
    if (pending_.size() < kLongestGap) pending_ += byte;
    return;
  }
  const bool closes = byte == '}' || byte == ']';
  if (!closes) learn_gap();
  pending_.clear();
  if (byte == '{' || byte == '[') {
    closers_ += byte == '{' ? '}' : ']';
    place_ = Place::opening;
    return;
  }
  if (closes) closers_.pop_back();
  if (closers_.empty()) {
    place_ = Place::outside;
    return;
  }
  if (byte >= '0' && byte <= '9') {
    place_ = place_ == Place::digit || place_ == Place::number ? Place::number : Place::digit;
    return;
  }
  place_ = byte == '"'   ? Place::string
           : byte == ',' ? Place::comma
           : byte == ':' ? Place::colon
                         : Place::value;
}

void JsonLayout::learn_gap() {
  if (place_ == Place::colon) after_colon_ = pending_;
  if (place_ != Place::opening && place_ != Place::comma) return;
  const bool breaks = pending_.starts_with('\n');
  (closers_.back() == '}' ? breaks_objects_ : breaks_arrays_) = breaks;
  if (breaks) {
    indent_ = pending_.substr(1, (pending_.size() - 1) / closers_.size());
  } else if (place_ == Place::comma) {
    after_comma_ = pending_;
  }
}

std::string JsonLayout::line_break(std::size_t depth) const {
  std::string text = "\n";
  for (std::size_t level = 0; level < std::min(depth, kDeepestIndent); ++level) text += indent_;
  return text;
}

std::string JsonLayout::rest_of(const std::string& whitespace) const {
  return whitespace.starts_with(pending_) ? whitespace.substr(pending_.size()) : "";
}

JsonLayout::Gap JsonLayout::gap() const {
  if (place_ == Place::colon) return {rest_of(after_colon_.value_or(" ")), true};
  const std::optional<bool> habit = closers_.ends_with('}') ? breaks_objects_ : breaks_arrays_;
  if (pending_.starts_with('\n') && !habit) {
    // Indents are even, and tokenizers leave their last space to what follows.
    return {std::ranges::count(pending_, ' ') % 2 == 1 ? " " : "", true};
  }
  if (pending_.starts_with('\n') || habit.value_or(place_ == Place::opening && closers_ == "}")) {
    return {rest_of(line_break(closers_.size())), habit.has_value()};
  }
  if (place_ == Place::opening) return {"", habit.has_value()};
  return {rest_of(after_comma_.value_or(after_colon_.value_or(" "))), true};
}

std::string JsonLayout::closing() const {
  if (closers_.empty()) return "";
  const bool breaks = (closers_.back() == '}' ? breaks_objects_ : breaks_arrays_).value_or(false);
  return (breaks ? rest_of(line_break(closers_.size() - 1)) : "") + closers_.back();
}

}  // namespace tokendraw::engine
