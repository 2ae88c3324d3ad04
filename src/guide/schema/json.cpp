#include "guide/schema/json.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "guide/grammar/guide_error.h"

namespace tokendraw::guide {
namespace {

constexpr std::size_t kMaxJsonDepth = 128;

// nlohmann's own builder searches an ordered object for each new key, and copies all that is in it
// whenever it grows. This one makes each container once, when its size is known.
class JsonBuilder final : public Json::json_sax_t {
 public:
  Json result() && { return std::move(values_.front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string&) override {
    const bool is_whole = value == std::trunc(value) && std::abs(value) < 0x1p53;
    return is_whole ? add(static_cast<std::int64_t>(value)) : add(value);
  }
  bool string(std::string& value) override { return add(value); }
  bool binary(Json::binary_t&) override { return false; }
  bool start_array(std::size_t) override { return open(); }
  bool start_object(std::size_t) override { return open(); }

  bool key(std::string& name) override {
    keys_.push_back(name);
    return true;
  }

  bool end_array() override {
    return close(Json::array_t(std::make_move_iterator(values_.begin() + starts_.back()),
                               std::make_move_iterator(values_.end())));
  }

  bool end_object() override {
    const std::ptrdiff_t size = std::ssize(values_) - starts_.back();
    const auto keys = keys_.end() - size;
    const auto values = values_.end() - size;
    // A key that repeats keeps its first place and its last value.
    by_key_.resize(size);
    std::iota(by_key_.begin(), by_key_.end(), 0);
    std::ranges::sort(by_key_, {},
                      [&](int i) { return std::pair<std::string_view, int>(keys[i], i); });
    for (std::ptrdiff_t i = size - 1; i > 0; --i) {
      if (keys[by_key_[i]] != keys[by_key_[i - 1]]) continue;
      values[by_key_[i - 1]] = std::exchange(values[by_key_[i]], Json::value_t::discarded);
    }
    Json::object_t object;
    object.reserve(size);
    for (std::ptrdiff_t i = 0; i < size; ++i) {
      if (!values[i].is_discarded()) object.emplace_back(std::move(keys[i]), std::move(values[i]));
    }
    keys_.erase(keys, keys_.end());
    return close(std::move(object));
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    const std::string message = error.what();
    throw GuideError("the guide is not JSON:" + message.substr(message.find(']') + 1));
  }

 private:
  bool add(Json value) {
    if (starts_.size() > kMaxJsonDepth) throw GuideError("the guide is nested more than 128 deep");
    values_.push_back(std::move(value));
    return true;
  }

  bool open() {
    add(nullptr);  // Its place in the container around it.
    starts_.push_back(std::ssize(values_));
    return true;
  }

  bool close(Json container) {
    values_.resize(starts_.back());
    starts_.pop_back();
    values_.back() = std::move(container);
    return true;
  }

  // What the open containers hold so far, and where in `values_` each begins.
  std::vector<std::string> keys_;
  std::vector<Json> values_;
  std::vector<std::ptrdiff_t> starts_;
  std::vector<int> by_key_;
};

}  // namespace

Json parse_json(std::string_view text) {
  JsonBuilder builder;
  Json::sax_parse(text, &builder);
  return std::move(builder).result();
}

const Json* member(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() ? nullptr : &*found;
}

bool same_value(const Json& left, const Json& right) {
  if (!left.is_structured() || left.type() != right.type()) return left == right;
  if (left.size() != right.size()) return false;
  if (left.is_array()) return std::equal(left.begin(), left.end(), right.begin(), same_value);
  for (const auto& [key, value] : left.items()) {
    const Json* other = member(right, key);
    if (other == nullptr || !same_value(value, *other)) return false;
  }
  return true;
}

}  // namespace tokendraw::guide
