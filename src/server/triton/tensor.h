// Triton's datatypes, and tensors in its raw encoding.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tokendraw::server::triton {

// Numbered as in Triton's model configuration.
enum class Datatype {
  boolean = 1,
  uint8,
  uint16,
  uint32,
  uint64,
  int8,
  int16,
  int32,
  int64,
  fp16,
  fp32,
  fp64,
  bytes,
  bf16
};

std::string_view to_string(Datatype type);  // Such as "INT32".
Datatype datatype_named(std::string_view name, const std::string& field);

// Calls `visit` with a value of the C++ type that holds one element. BYTES, FP16 and BF16 have no
// such type, and give false.
template <typename Visit>
bool visit_number_type(Datatype type, Visit visit) {
  const auto is = [&](Datatype candidate, auto zero) {
    if (type == candidate) visit(zero);
    return type == candidate;
  };
  using enum Datatype;
  return is(boolean, false) || is(uint8, std::uint8_t{}) || is(uint16, std::uint16_t{}) ||
         is(uint32, std::uint32_t{}) || is(uint64, std::uint64_t{}) || is(int8, std::int8_t{}) ||
         is(int16, std::int16_t{}) || is(int32, std::int32_t{}) || is(int64, std::int64_t{}) ||
         is(fp32, float{}) || is(fp64, double{});
}

using Shape = std::vector<std::int64_t>;

std::string shape_text(const Shape& shape);

// Appends one element in Triton's raw encoding: little-endian, and a string after its length.
template <typename Number>
void append_raw(std::string& raw, Number number) {
  raw.append(reinterpret_cast<const char*>(&number), sizeof number);
}
void append_raw_string(std::string& raw, std::string_view text);

// A tensor whose bytes are known to fill its shape. Every transport makes one through the same
// constructor, and every read converts from the declared type. Faults are InvalidRequest(name).
class Tensor {
 public:
  Tensor(std::string name, Datatype type, Shape shape, std::string raw);

  const std::string& name() const { return name_; }
  Datatype type() const { return type_; }
  const Shape& shape() const { return shape_; }
  const std::string& raw() const { return raw_; }
  std::size_t size() const { return size_; }

  // Element `index` as a bool, std::int32_t, std::int64_t, std::uint64_t, float or double, if that
  // keeps its value. A floating-point tensor is never an integer.
  template <typename T>
  T number(std::size_t index) const;

  std::string_view string(std::size_t index) const;

  [[noreturn]] void refuse(const std::string& problem) const;

 private:
  void find_strings();

  std::string name_;
  Datatype type_;
  Shape shape_;
  std::string raw_;
  std::size_t size_ = 1;
  std::vector<std::size_t> string_starts_;
};

// A client's name for something, made safe and short enough for an error message.
std::string printable(std::string_view name);

}  // namespace tokendraw::server::triton
