#include "guide/match/distinct_values.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "text/utf8.h"

namespace tokendraw::guide {
namespace {

// The JSON library recurses when it writes a value.
constexpr std::size_t kMaxDistinctDepth = 128;

}  // namespace

bool DistinctValues::Container::operator==(const Container& other) const {
  return depth == other.depth && is_reading == other.is_reading && value == other.value &&
         latest == other.latest && (earlier == other.earlier || *earlier == *other.earlier);
}

bool DistinctValues::Container::has_value_starting(const std::string& text) const {
  const auto starts = [&](const std::string& other) { return other.starts_with(text); };
  const auto first = earlier->lower_bound(text);
  return (first != earlier->end() && starts(*first)) || std::ranges::any_of(latest, starts);
}

bool DistinctValues::Container::add(const std::string& text) {
  if (earlier->contains(text) || std::ranges::count(latest, text) > 0) return false;
  latest.push_back(text);
  return true;
}

bool DistinctValues::may_repeat() const {
  return std::ranges::any_of(containers_, [](const Container& container) {
    return container.is_reading && container.has_value_starting(container.value);
  });
}

void DistinctValues::settle() {
  for (Container& container : containers_) {
    if (container.latest.empty()) continue;
    auto all = std::make_shared<std::set<std::string>>(*container.earlier);
    all->insert(container.latest.begin(), container.latest.end());
    container.earlier = std::move(all);
    container.latest.clear();
  }
}

void DistinctValues::record(std::string_view text) {
  for (Container& container : containers_) {
    if (container.is_reading) container.value += text;
  }
}

bool DistinctValues::read_within(char32_t character, bool opens) {
  if (is_in_string()) {
    record(encode_utf8(character));
    if (place_ == Place::string && character == '"') return end_value();
    place_ = place_ == Place::string && character == '\\' ? Place::escape : Place::string;
    return true;
  }
  if (character <= ' ' || std::u32string_view(U"\"[]{},:").find(character) != std::string::npos) {
    zeros_.clear();
    return (place_ == Place::between || end_value()) && read_punctuation(character, opens);
  }
  if (character == '.' || (character == '0' && place_ == Place::fraction)) {
    place_ = Place::fraction;
    zeros_ += static_cast<char>(character);
    return true;
  }
  if (place_ == Place::between) place_ = Place::word;
  record(std::exchange(zeros_, {}) + encode_utf8(character));
  return true;
}

bool DistinctValues::read_punctuation(char32_t character, bool opens) {
  if (character <= ' ') return true;
  const bool is_own = !containers_.empty() && containers_.back().depth == depth_;
  const bool closes = character == ']' || character == '}';
  if (closes && is_own) containers_.pop_back();
  record(encode_utf8(character));
  if (closes) {
    --depth_;
    return end_value();
  }
  if (character == '"') place_ = Place::string;
  if (character == ',' && is_own) containers_.back().is_reading = true;
  if (character == '[' || character == '{') ++depth_;
  if (opens) {
    containers_.push_back({.depth = depth_, .earlier = std::make_shared<std::set<std::string>>()});
  }
  return depth_ <= kMaxDistinctDepth;
}

// In an object, the first value after a comma is the key.
bool DistinctValues::end_value() {
  place_ = Place::between;
  if (containers_.empty()) return true;
  Container& container = containers_.back();
  if (container.depth != depth_ || !std::exchange(container.is_reading, false)) return true;
  const std::string value = std::exchange(container.value, {});
  if (!container.add(value)) return false;
  if (value[0] == '"' || value.find('{') == value.npos) return true;
  const std::string in_order = nlohmann::json::parse(value, nullptr, false).dump();
  return in_order == value || container.add(in_order);
}

}  // namespace tokendraw::guide
