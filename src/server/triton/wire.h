// Wire<T> is how a field of type T travels: its tensor's datatype and dims, beside the code that
// reads it. A parameter of a type that has none here does not compile. read() gives nothing for a
// tensor that leaves the field unset.
#pragma once

#include <ranges>

#include "json/params_json.h"
#include "server/triton/models.h"

namespace tokendraw::server::triton {

template <typename T>
inline constexpr Datatype kElementType = std::is_same_v<T, bool>            ? Datatype::boolean
                                         : std::is_same_v<T, std::string>   ? Datatype::bytes
                                         : std::is_same_v<T, std::uint64_t> ? Datatype::uint64
                                         : std::is_floating_point_v<T>      ? Datatype::fp32
                                                                            : Datatype::int32;

template <typename T>
T element(const Slice& slice, std::size_t index) {
  const Tensor& tensor = slice.tensor;
  if constexpr (std::is_same_v<T, std::string>) {
    return std::string(tensor.string(slice.first + index));
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    // As in every protocol, a negative seed stands for its two's complement.
    return tensor.type() == Datatype::uint64 ? tensor.number<T>(slice.first + index)
                                             : tensor.number<std::int64_t>(slice.first + index);
  } else {
    return tensor.number<T>(slice.first + index);
  }
}

template <typename T>
std::vector<T> elements(const Slice& slice) {
  std::vector<T> values;
  values.reserve(slice.size);
  for (std::size_t i = 0; i < slice.size; ++i) values.push_back(element<T>(slice, i));
  return values;
}

template <typename T>
struct Wire {
  static constexpr Datatype kType = kElementType<T>;
  static Shape dims() { return {1}; }
  static std::optional<T> read(const Slice& slice) { return element<T>(slice, 0); }
};

template <typename T>
struct Wire<std::vector<T>> {
  static constexpr Datatype kType = kElementType<T>;
  static Shape dims() { return {-1}; }
  static std::optional<std::vector<T>> read(const Slice& slice) {
    std::vector<T> values = elements<T>(slice);
    if constexpr (std::is_same_v<T, TokenId>) {
      while (!values.empty() && values.back() == -1) values.pop_back();  // A batch's padding.
    }
    if (values.empty()) return std::nullopt;
    return values;
  }
};

template <typename T>
struct Wire<Matrix<T>> {
  static constexpr Datatype kType = kElementType<T>;
  static Shape dims() { return {-1, -1}; }
  static std::optional<Matrix<T>> read(const Slice& slice) {
    return Matrix<T>{static_cast<std::size_t>(slice.tensor.shape().back()), elements<T>(slice)};
  }
};

// By image, row, column and colour.
template <>
struct Wire<PixelArray> {
  static constexpr Datatype kType = Datatype::uint8;
  static Shape dims() { return {-1, -1, -1, -1}; }
  static std::optional<PixelArray> read(const Slice& slice) {
    if (slice.size == 0) return std::nullopt;
    const Shape& shape = slice.tensor.shape();
    if (slice.tensor.type() != kType || shape.size() < 4 || shape.back() != 3) {
      slice.tensor.refuse("must be UINT8, by image, row, column and the three colours");
    }
    return PixelArray{static_cast<std::size_t>(shape.end()[-2]),
                      static_cast<std::size_t>(shape.end()[-3]),
                      slice.tensor.raw().substr(slice.first, slice.size)};
  }
};

// All the words' ids, above the offsets at which the words end. Those are padded with -1.
template <>
struct Wire<WordList> {
  static constexpr Datatype kType = Datatype::int32;
  static Shape dims() { return {2, -1}; }
  static std::optional<WordList> read(const Slice& slice) {
    const std::vector<TokenId> values = elements<TokenId>(slice);
    const auto length = static_cast<std::ptrdiff_t>(values.size() / 2);
    WordList words;
    std::ptrdiff_t start = 0;
    for (const TokenId end : values | std::views::drop(length)) {
      if (end == -1) {
        start = length;
        continue;
      }
      if (end <= start || end > length) {
        slice.tensor.refuse("offsets must rise from 1 to at most " + std::to_string(length) +
                            ", and only -1 may follow a -1; got " + std::to_string(end));
      }
      words.emplace_back(values.begin() + start, values.begin() + end);
      start = end;
    }
    if (words.empty()) return std::nullopt;
    return words;
  }
};

// Reads the parameter that the tensor is named after, as the JSON protocols do.
template <typename T>
std::optional<T> read_as_json(const Slice& slice, const Json& value) {
  std::string_view name = slice.tensor.name();
  if (name.starts_with(kLlmapiPrefix)) name.remove_prefix(kLlmapiPrefix.size());
  Parameter parameter = *find_parameter(name);
  parameter.name = slice.tensor.name();
  SamplingParams params;
  set_param(params, parameter, value);
  return params.*std::get<ParamField<T>>(parameter.field);
}

template <>
struct Wire<EarlyStopping> : Wire<std::int64_t> {
  static std::optional<EarlyStopping> read(const Slice& slice) {
    return read_as_json<EarlyStopping>(slice, slice.tensor.type() == Datatype::bytes
                                                  ? Json(element<std::string>(slice, 0))
                                                  : Json(element<std::int64_t>(slice, 0)));
  }
};

// A value with no tensor form is a string: a name, or JSON text.
template <typename T>
struct TextWire : Wire<std::string> {
  static std::optional<T> read(const Slice& slice) {
    const auto text = element<std::string>(slice, 0);
    if (text.empty()) return std::nullopt;
    return read_as_json<T>(slice,
                           std::is_enum_v<T> ? Json(text) : parse_json(text, slice.tensor.name()));
  }
};

template <>
struct Wire<LogprobsMode> : TextWire<LogprobsMode> {};
template <>
struct Wire<GuidedDecoding> : TextWire<GuidedDecoding> {};
template <>
struct Wire<std::map<TokenId, double>> : TextWire<std::map<TokenId, double>> {};

}  // namespace tokendraw::server::triton
