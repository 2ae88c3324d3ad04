// NumPy arrays and PyTorch tensors, in and out. Logits and masks are read where they lie.
#pragma once

#include <nanobind/ndarray.h>

#include <memory>
#include <optional>
#include <span>

#include "tokendraw/sampler.h"
#include "values.h"

namespace tokendraw::python {

using Shape = std::vector<std::size_t>;

// The caller's array, borrowed through DLPack: rows that are each contiguous, in any number of
// leading dimensions.
class Array {
 public:
  Array(nb::handle value, const char* name);

  Shape leading_shape() const;
  std::size_t dimensions() const { return array_.ndim(); }
  std::size_t rows() const { return rows_; }
  std::size_t width() const { return array_.shape(array_.ndim() - 1); }
  bool is_torch() const { return is_torch_; }

  // Refuses any other number of dimensions; `layout` says what they are.
  void require_dimensions(std::size_t least, std::size_t most, const char* layout) const;

  // One or two dimensions give all rows. With three, this gives those of `outer`.
  LogitsView logits(std::size_t outer = 0) const;

  template <typename T>
  std::span<const T> row(std::size_t index) const {
    return {static_cast<const T*>(row_start(index)), width()};
  }

  template <typename T>
  bool holds() const {
    return array_.dtype() == nb::dtype<T>();
  }

  [[noreturn]] void refuse_dtype(const char* expected) const;
  [[noreturn]] void refuse_shape(const std::string& expected) const;

 private:
  const void* row_start(std::size_t index) const;

  nb::handle source_;
  const char* name_;
  bool is_torch_;
  nb::ndarray<nb::ro> array_;
  std::size_t rows_ = 1;
};

// None, or a bitmask as xgrammar fills it, with a row for each row of `logits`.
class Masks {
 public:
  Masks() = default;
  Masks(nb::handle value, const Array& logits);

  // Empty if there is none.
  std::span<const std::uint32_t> row(std::size_t index) const;

 private:
  std::optional<Array> array_;
  std::vector<std::uint32_t> padded_;
  std::size_t words_ = 0;
};

bool is_cuda_tensor(nb::handle value);
nb::object to_torch(nb::handle numpy_array);

// A float32 array that is not cleared, in the library that `like` is from. NumPy allocates it,
// since it asks for huge pages, which a large array is much quicker to fault in.
std::pair<nb::object, std::span<float>> empty_floats(const Shape& shape, const Array& like);

// An array to return, in the library that `like` is from.
template <typename T>
class Result {
 public:
  explicit Result(Shape shape, T fill = {}) : shape_(std::move(shape)) {
    std::size_t size = 1;
    for (const std::size_t extent : shape_) size *= extent;
    values_ = std::make_unique<std::vector<T>>(size, fill);
  }

  T& operator[](std::size_t index) { return (*values_)[index]; }
  std::span<T> span() { return *values_; }

  nb::object release(const Array& like) {
    T* data = values_->data();
    const nb::capsule owner(values_.release(), [](void* values) noexcept {
      delete static_cast<std::vector<T>*>(values);
    });
    nb::object array = nb::ndarray<nb::numpy, T>(data, shape_.size(), shape_.data(), owner).cast();
    return like.is_torch() ? to_torch(array) : array;
  }

 private:
  Shape shape_;
  std::unique_ptr<std::vector<T>> values_;
};

}  // namespace tokendraw::python
