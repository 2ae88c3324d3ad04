#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "text/jinja/error.h"

namespace tokendraw::jinja {
namespace {

constexpr std::size_t kObjectBytes = 128;  // An object and its allocation, roughly.

struct String {
  std::string text;
  MemoryCharge memory;
};

void require_hashable(const Value& key) {
  spend(1);
  if (key.is(Kind::tuple)) {
    for (const Value& item : key.as_list()) require_hashable(item);
  } else if (!key.is(Kind::undefined) && !key.is(Kind::none) && !key.is_number() &&
             !key.is(Kind::string)) {
    throw Error("a " + key.type_name() + " cannot be a key");
  }
}

}  // namespace

Value::Value(Kind kind, std::shared_ptr<void> object, int depth)
    : kind_(kind), depth_(depth), object_(std::move(object)) {
  check_nesting(depth, kMaxNesting);
}

Value Value::undefined(std::string_view subject) {
  Value value = string(subject);
  value.kind_ = Kind::undefined;
  return value;
}

Value Value::real(double value) {
  if (!std::isfinite(value)) unsupported("a number that is not finite");
  return {Kind::real, std::bit_cast<std::int64_t>(value)};
}

Value Value::string(std::string_view text) {
  auto object = std::make_shared<String>();
  object->memory.grow(kObjectBytes + text.size());
  append(object->text, text);
  return {Kind::string, std::move(object), 0};
}

Value Value::markup(std::string_view text) {
  Value value = string(text);
  value.markup_ = true;
  return value;
}

Value Value::sequence(Kind kind, std::shared_ptr<List> items) {
  const int depth = items->depth() + 1;
  return {kind, std::move(items), depth};
}

Value Value::dict(std::shared_ptr<Dict> entries) {
  const int depth = entries->depth() + 1;
  return {Kind::dict, std::move(entries), depth};
}

Value Value::name_space(Dict& attributes) {
  return {Kind::name_space, std::shared_ptr<void>(std::shared_ptr<void>(), &attributes), 0};
}

Value Value::loop(std::shared_ptr<Loop> state, int depth) {
  return {Kind::loop, std::move(state), depth + 1};
}

Value Value::function(Function body, int depth) {
  return {Kind::function, std::make_shared<Function>(std::move(body)), depth + 1};
}

bool Value::truthy() const {
  if (is(Kind::undefined) || is(Kind::none)) return false;
  if (is_number()) return as_real() != 0;
  if (is(Kind::string)) return !as_string().empty();
  if (is_indexed() || is(Kind::view)) return !as_list().empty();
  if (is(Kind::dict)) return as_dict().size() != 0;
  return true;
}

std::string Value::type_name() const {
  static constexpr std::array kNames = {"undefined", "none", "boolean",   "integer", "float",
                                        "string",    "list", "tuple",     "range",   "dict view",
                                        "generator", "dict", "namespace", "loop",    "function"};
  return kNames[static_cast<std::size_t>(kind_)];
}

void Value::expected(std::string_view what) const {
  if (is(Kind::undefined) && object_) {
    throw Error("'" + static_cast<const String*>(object_.get())->text + "' is undefined");
  }
  throw Error("expected " + std::string(what) + ", found " + type_name());
}

std::int64_t Value::as_integer() const {
  if (!is_integral()) expected("an integer");
  return bits_;
}

double Value::as_real() const {
  if (!is_number()) expected("a number");
  return is_integral() ? static_cast<double>(bits_) : std::bit_cast<double>(bits_);
}

const std::string& Value::as_string() const {
  return object<String>(is(Kind::string), "a string").text;
}

std::shared_ptr<List> List::make() {
  auto list = std::make_shared<List>();
  list->memory_.grow(kObjectBytes);
  return list;
}

void List::push(Value item) {
  spend(1);
  memory_.grow(2 * sizeof(Value));  // A vector may be half empty.
  depth_ = std::max(depth_, item.depth());
  items_.push_back(std::move(item));
}

std::shared_ptr<Dict> Dict::make() {
  auto dict = std::make_shared<Dict>();
  dict->memory_.grow(kObjectBytes);
  return dict;
}

std::size_t Dict::index_of(const Value& key) const {
  if (key.is(Kind::string)) {
    spend_bytes(key.as_string().size());
    const auto found = string_keys_.find(key.as_string());
    return found == string_keys_.end() ? size() : found->second;
  }
  require_hashable(key);
  std::size_t index = 0;
  while (index < size() && !equal(entries_[index].first, key)) ++index;
  return index;
}

void Dict::set(const Value& key, Value value) {
  depth_ = std::max({depth_, key.depth(), value.depth()});
  if (const std::size_t index = index_of(key); index < size()) {
    entries_[index].second = std::move(value);
    return;
  }
  memory_.grow(kObjectBytes + 2 * sizeof(Value));
  entries_.emplace_back(key, std::move(value));
  if (key.is(Kind::string)) string_keys_.emplace(entries_.back().first.as_string(), size() - 1);
}

void Dict::set(std::string_view key, Value value) { set(Value::string(key), std::move(value)); }

const Value* Dict::find(const Value& key) const {
  const std::size_t index = index_of(key);
  return index < size() ? &entries_[index].second : nullptr;
}

const Value* Dict::find(std::string_view key) const {
  spend(key.size() / 64);
  const auto found = string_keys_.find(key);
  return found == string_keys_.end() ? nullptr : &entries_[found->second].second;
}

bool equal(const Value& left, const Value& right) {
  spend(1);
  if (left.is_number() && right.is_number()) return left.as_exact() == right.as_exact();
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::undefined) || left.is(Kind::none)) return true;
  if (left.is(Kind::string)) {
    spend_bytes(std::min(left.as_string().size(), right.as_string().size()));
    return left.as_string() == right.as_string();
  }
  if (left.is_indexed()) return std::ranges::equal(left.as_list(), right.as_list(), equal);
  if (left.is(Kind::dict)) {
    return left.as_dict().size() == right.as_dict().size() &&
           std::ranges::all_of(left.as_dict(), [&](const auto& entry) {
             const Value* other = right.as_dict().find(entry.first);
             return other != nullptr && equal(entry.second, *other);
           });
  }
  if (!left.is(Kind::name_space)) unsupported("comparing one " + left.type_name() + " to another");
  return left.is_same_object(right);
}

}  // namespace tokendraw::jinja
