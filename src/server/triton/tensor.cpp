#include "server/triton/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "json/values.h"
#include "server/service/json_text.h"
#include "server/service/limits.h"
#include "tokendraw/error.h"

namespace tokendraw::server::triton {
namespace {

static_assert(std::endian::native == std::endian::little, "raw tensors are little-endian");

constexpr auto kDatatypeNames =
    std::to_array<std::string_view>({"BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16",
                                     "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES", "BF16"});
constexpr std::size_t kMaxRank = 8;
constexpr std::size_t kMaxElements = INT32_MAX;
constexpr std::size_t kLengthBytes = sizeof(std::uint32_t);

template <typename T>
T load(const std::string& raw, std::size_t offset) {
  T value;
  std::memcpy(&value, raw.data() + offset, sizeof value);
  return value;
}

float half_value(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float special = fraction == 0 ? INFINITY : NAN;
  const float size = exponent == 31  ? special
                     : exponent == 0 ? std::ldexp(fraction, -24)
                                     : std::ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 ? -size : size;
}

template <typename To, typename From>
To converted(const Tensor& tensor, From value) {
  constexpr bool kToReal = std::is_floating_point_v<To>;
  constexpr bool kFromReal = std::is_floating_point_v<From>;
  const char* wanted = kToReal ? "numbers" : std::is_same_v<To, bool> ? "booleans" : "integers";
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kToReal ? std::is_same_v<From, bool> : kFromReal) {
    tensor.refuse(fmt::format("must hold {}, got {}", wanted, to_string(tensor.type())));
  } else if constexpr (kFromReal && std::is_same_v<To, double>) {
    // A client that sends 0.7 as FP32 means 0.7, and must get the draws that 0.7 gets in JSON.
    return shortest_double(value);
  } else {
    bool keeps_value = false;
    if constexpr (kFromReal) {
      keeps_value =
          !std::isfinite(value) ||
          (std::abs(value) <= std::numeric_limits<To>::max() &&
           (static_cast<To>(value) == value || shortest_double(static_cast<To>(value)) == value));
    } else if constexpr (kToReal) {
      keeps_value = static_cast<long double>(static_cast<To>(value)) == value;
    } else if constexpr (std::is_same_v<To, bool>) {
      keeps_value = value == 0 || value == 1;
    } else {
      keeps_value = std::in_range<To>(+value);
    }
    if (keeps_value) return static_cast<To>(value);
    tensor.refuse(fmt::format("{} is outside the {} that it can take", +value, wanted));
  }
}

}  // namespace

std::string_view to_string(Datatype type) {
  return kDatatypeNames.at(static_cast<std::size_t>(type) - 1);
}

Datatype datatype_named(std::string_view name, const std::string& field) {
  const auto found = std::ranges::find(kDatatypeNames, name);
  if (found != kDatatypeNames.end()) return Datatype(found - kDatatypeNames.begin() + 1);
  throw InvalidRequest(field, fmt::format("datatype '{}' is not one of {}", printable(name),
                                          fmt::join(kDatatypeNames, ", ")));
}

std::string shape_text(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

std::string printable(std::string_view name) {
  const std::string in_quotes = json_string(name.substr(0, 64));
  return in_quotes.substr(1, in_quotes.size() - 2);
}

void append_raw_string(std::string& raw, std::string_view text) {
  append_raw(raw, static_cast<std::uint32_t>(text.size()));
  raw += text;
}

Tensor::Tensor(std::string name, Datatype type, Shape shape, std::string raw)
    : name_(std::move(name)), type_(type), shape_(std::move(shape)), raw_(std::move(raw)) {
  if (shape_.size() > kMaxRank) refuse(fmt::format("has more than {} dimensions", kMaxRank));
  const std::size_t most = std::max(kMaxElements, raw_.size());  // A KV cache may be larger.
  for (const std::int64_t extent : shape_) {
    if (extent < 0 || std::cmp_greater(extent, most / std::max<std::size_t>(size_, 1))) {
      refuse("shape " + shape_text(shape_) + " is negative or too large");
    }
    size_ *= extent;
  }
  if (type_ == Datatype::bytes) {
    find_strings();
    return;
  }
  std::size_t width = 2;
  visit_number_type(type_, [&](auto zero) { width = sizeof zero; });
  if (raw_.size() == size_ * width) return;
  refuse(fmt::format("shape {} of {} needs {} bytes of data, got {}", shape_text(shape_),
                     to_string(type_), size_ * width, raw_.size()));
}

void Tensor::find_strings() {
  if (size_ > kMaxListEntries) refuse(fmt::format("is limited to {} strings", kMaxListEntries));
  std::size_t at = 0;
  while (string_starts_.size() < size_ && at + kLengthBytes <= raw_.size()) {
    string_starts_.push_back(at + kLengthBytes);
    at += kLengthBytes + load<std::uint32_t>(raw_, at);
  }
  if (string_starts_.size() == size_ && at == raw_.size()) return;
  refuse(fmt::format("shape {} needs exactly {} strings, which its data does not hold",
                     shape_text(shape_), size_));
}

template <typename T>
T Tensor::number(std::size_t index) const {
  if (index >= size_) refuse("has too few elements");
  if (type_ == Datatype::bytes) refuse("must not hold strings");
  if (type_ == Datatype::boolean) {
    const auto byte = load<std::uint8_t>(raw_, index);
    if (byte > 1) refuse(fmt::format("a BOOL is 0 or 1, got {}", byte));
    return converted<T>(*this, byte == 1);
  }
  T value{};
  const auto read = [&]<typename From>(From) {
    value = converted<T>(*this, load<From>(raw_, index * sizeof(From)));
  };
  if (visit_number_type(type_, read)) return value;
  const auto bits = load<std::uint16_t>(raw_, index * 2);
  return converted<T>(*this, type_ == Datatype::fp16
                                 ? half_value(bits)
                                 : std::bit_cast<float>(std::uint32_t{bits} << 16));
}

template bool Tensor::number(std::size_t) const;
template std::int32_t Tensor::number(std::size_t) const;
template std::int64_t Tensor::number(std::size_t) const;
template std::uint64_t Tensor::number(std::size_t) const;
template float Tensor::number(std::size_t) const;
template double Tensor::number(std::size_t) const;

std::string_view Tensor::string(std::size_t index) const {
  if (type_ != Datatype::bytes) refuse(fmt::format("must hold strings, got {}", to_string(type_)));
  if (index >= size_) refuse("has too few elements");
  const std::size_t start = string_starts_[index];
  return std::string_view(raw_).substr(start, load<std::uint32_t>(raw_, start - kLengthBytes));
}

void Tensor::refuse(const std::string& problem) const {
  throw InvalidRequest(printable(name_), problem);
}

}  // namespace tokendraw::server::triton
