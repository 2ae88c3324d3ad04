// The Python values that a template sees. All but namespaces are immutable, as in jinja2's sandbox.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/budget.h"

namespace tokendraw::jinja {

enum class Kind : std::uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  tuple,
  range,
  view,       // Of a dict's keys, values or items.
  generator,  // What map, select and their like return: always true, and of no length.
  dict,
  name_space,
  loop,
  function,
};

class Dict;
class List;
class Loop;
struct Arguments;

class Value {
 public:
  using Function = std::function<Value(const Arguments&)>;

  Value() = default;
  // `subject` says what is undefined, for the error if it is used.
  static Value undefined(std::string_view subject);
  static Value none() { return {Kind::none, 0}; }
  static Value boolean(bool value) { return {Kind::boolean, value ? 1 : 0}; }
  static Value integer(std::int64_t value) { return {Kind::integer, value}; }
  static Value real(double value);
  static Value string(std::string_view text);
  // A string marked by `safe` or `escape`, which escapes whatever is added to it.
  static Value markup(std::string_view text);
  static Value sequence(Kind kind, std::shared_ptr<List> items);
  static Value dict(std::shared_ptr<Dict> entries);
  // Does not own the attributes, since a namespace may come to hold itself.
  static Value name_space(Dict& attributes);
  static Value loop(std::shared_ptr<Loop> state, int depth);
  // `depth` is that of any value that the function holds.
  static Value function(Function body, int depth = 0);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  // As in Python, a boolean is an integer too.
  bool is_integral() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool is_markup() const { return markup_; }
  bool is_indexed() const { return is(Kind::list) || is(Kind::tuple) || is(Kind::range); }
  bool has_items() const { return is_indexed() || is(Kind::view) || is(Kind::generator); }
  bool is_same_object(const Value& other) const { return object_ == other.object_; }
  bool truthy() const;
  int depth() const { return depth_; }
  std::string type_name() const;

  // Each throws if the value is of another kind.
  std::int64_t as_integer() const;
  double as_real() const;
  // Python compares an integer with a float without rounding it first, as a long double can.
  long double as_exact() const {
    return is_integral() ? bits_ : static_cast<long double>(as_real());
  }
  const std::string& as_string() const;
  List& as_list() const { return object<List>(has_items(), "a list"); }
  Dict& as_dict() const { return object<Dict>(is(Kind::dict), "a dict"); }
  Dict& as_name_space() const { return object<Dict>(is(Kind::name_space), "a namespace"); }
  Loop& as_loop() const { return object<Loop>(is(Kind::loop), "a loop"); }
  const Function& as_function() const { return object<Function>(is(Kind::function), "a function"); }

  [[noreturn]] void expected(std::string_view what) const;

 private:
  Value(Kind kind, std::int64_t bits) : kind_(kind), bits_(bits) {}
  Value(Kind kind, std::shared_ptr<void> object, int depth);

  template <typename Object>
  Object& object(bool is_one, std::string_view what) const {
    if (!is_one) expected(what);
    return *static_cast<Object*>(object_.get());
  }

  Kind kind_ = Kind::undefined;
  bool markup_ = false;
  int depth_ = 0;  // Bounded, so that printing, comparing and freeing can recurse.
  std::int64_t bits_ = 0;
  std::shared_ptr<void> object_;
};

class List {
 public:
  static std::shared_ptr<List> make();

  void push(Value item);
  std::size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  const Value& operator[](std::size_t index) const { return items_[index]; }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  int depth() const { return depth_; }

  bool consumed = false;  // Only a generator's ever is.

 private:
  std::vector<Value> items_;
  int depth_ = 0;
  MemoryCharge memory_;
};

// A list, a tuple or the like that holds the items of a C++ range.
template <typename Range>
Value make_sequence(Kind kind, Range&& range) {
  const auto items = List::make();
  for (const Value& item : range) items->push(item);
  return Value::sequence(kind, items);
}

// Keeps the order of insertion.
class Dict {
 public:
  static std::shared_ptr<Dict> make();

  void set(const Value& key, Value value);
  void set(std::string_view key, Value value);
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  int depth() const { return depth_; }

 private:
  std::size_t index_of(const Value& key) const;

  std::vector<std::pair<Value, Value>> entries_;
  std::map<std::string_view, std::size_t> string_keys_;
  int depth_ = 0;
  MemoryCharge memory_;
};

// The `loop` variable.
class Loop {
 public:
  virtual ~Loop() = default;
  virtual Value attribute(std::string_view name) = 0;
};

// Python's ==.
bool equal(const Value& left, const Value& right);

}  // namespace tokendraw::jinja
