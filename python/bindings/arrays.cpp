#include "arrays.h"

#include <algorithm>

#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

// Looked up once, and kept for the life of the process.
struct Torch {
  nb::handle tensor_type;
  nb::handle to_dlpack;
  nb::handle from_numpy;
};

// Null until the caller has imported PyTorch: we never do.
const Torch* loaded_torch() {
  static Torch torch;
  if (torch.tensor_type) return &torch;
  const nb::handle entry = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (!entry.is_valid() || entry.is_none()) return nullptr;
  const nb::module_ module = nb::module_::import_("torch");
  torch.to_dlpack = nb::object(module.attr("to_dlpack")).release();
  torch.from_numpy = nb::object(module.attr("from_numpy")).release();
  torch.tensor_type = nb::object(module.attr("Tensor")).release();
  return &torch;
}

bool is_tensor(nb::handle value) {
  const Torch* torch = loaded_torch();
  return torch && PyType_IsSubtype(Py_TYPE(value.ptr()),
                                   reinterpret_cast<PyTypeObject*>(torch->tensor_type.ptr()));
}

}  // namespace

bool is_cuda_tensor(nb::handle value) {
  return is_tensor(value) && value.attr("is_cuda").is(Py_True);
}

nb::object to_torch(nb::handle numpy_array) { return loaded_torch()->from_numpy(numpy_array); }

std::pair<nb::object, std::span<float>> empty_floats(const Shape& shape, const Array& like) {
  nb::list extents;
  for (const std::size_t extent : shape) extents.append(extent);
  const nb::object array = nb::module_::import_("numpy").attr("empty")(extents, "float32");
  const auto view = nb::cast<nb::ndarray<float>>(array);
  return {like.is_torch() ? to_torch(array) : array, {view.data(), view.size()}};
}

Array::Array(nb::handle value, const char* name)
    : source_(value), name_(name), is_torch_(is_tensor(value)) {
  // Tensor.__dlpack__ takes microseconds, and refuses a tensor that has a gradient.
  const nb::object exported = is_torch_ ? loaded_torch()->to_dlpack(value) : nb::borrow(value);
  if (value.is_none() || !nb::try_cast(exported, array_, false)) {
    if (nb::hasattr(value, "dtype")) refuse_dtype("of a type that DLPack can carry");
    refuse_type(name, "a NumPy array or a PyTorch tensor", value);
  }
  if (array_.device_type() != nb::device::cpu::value) {
    throw InvalidRequest(name, "must be in the processor's memory here; use .cpu()");
  }
  if (dimensions() == 0) refuse_shape("at least one dimension");
  for (std::size_t axis = 0; axis + 1 < dimensions(); ++axis) rows_ *= array_.shape(axis);
  if (rows_ > 0 && width() > 1 && array_.stride(dimensions() - 1) != 1) {
    throw InvalidRequest(name, "its last dimension must be contiguous, got a stride of " +
                                   std::to_string(array_.stride(dimensions() - 1)));
  }
  if (reinterpret_cast<std::uintptr_t>(array_.data()) % array_.itemsize() != 0) {
    throw InvalidRequest(name, "its memory must be aligned for its type");
  }
}

Shape Array::leading_shape() const {
  return {array_.shape_ptr(), array_.shape_ptr() + dimensions() - 1};
}

void Array::require_dimensions(std::size_t least, std::size_t most, const char* layout) const {
  if (dimensions() < least || dimensions() > most) refuse_shape(std::string("the shape ") + layout);
}

LogitsView Array::logits(std::size_t outer) const {
  using Code = nb::dlpack::dtype_code;
  const auto is_half = [&](Code code) {
    return array_.dtype() == nb::dlpack::dtype{static_cast<std::uint8_t>(code), 16, 1};
  };
  LogitsView view{.rows = 1, .vocab_size = width()};
  if (is_half(Code::Float)) {
    view.dtype = DType::float16;
  } else if (is_half(Code::Bfloat)) {
    view.dtype = DType::bfloat16;
  } else if (!holds<float>()) {
    refuse_dtype("float32, float16 or bfloat16");
  }
  if (width() == 0) refuse_shape("at least one logit in a row");
  if (dimensions() > 1) {
    view.rows = array_.shape(dimensions() - 2);
    view.row_stride = array_.stride(dimensions() - 2);
  }
  view.data = rows_ == 0 ? nullptr : row_start(outer * view.rows);
  return view;
}

const void* Array::row_start(std::size_t index) const {
  std::ptrdiff_t offset = 0;
  for (std::size_t axis = dimensions() - 1; axis-- > 0; index /= array_.shape(axis)) {
    offset += static_cast<std::ptrdiff_t>(index % array_.shape(axis)) * array_.stride(axis);
  }
  return static_cast<const char*>(array_.data()) +
         offset * static_cast<std::ptrdiff_t>(array_.itemsize());
}

void Array::refuse_dtype(const char* expected) const {
  const nb::str message =
      nb::str("{}: must be {}, got {}")
          .format(name_, expected, nb::getattr(source_, "dtype", source_.type()));
  throw nb::type_error(message.c_str());
}

void Array::refuse_shape(const std::string& expected) const {
  std::string shape;
  for (std::size_t axis = 0; axis < dimensions(); ++axis) {
    shape += (axis > 0 ? ", " : "") + std::to_string(array_.shape(axis));
  }
  throw InvalidRequest(name_, "must have " + expected + ", got the shape [" + shape + "]");
}

Masks::Masks(nb::handle value, const Array& logits) : words_(mask_words(logits.width())) {
  if (value.is_none()) return;
  const Array& masks = array_.emplace(value, "mask");
  if (!masks.holds<std::int32_t>() && !masks.holds<std::uint32_t>())
    masks.refuse_dtype("int32 or uint32");
  if (masks.rows() != logits.rows() || masks.width() == 0) {
    masks.refuse_shape(std::to_string(logits.rows()) + " rows of " + std::to_string(words_) +
                       " words");
  }
  if (masks.width() >= words_) return;
  // A mask made for the tokenizer is shorter than a padded row. The padding is never allowed.
  padded_.resize(masks.rows() * words_);
  for (std::size_t row = 0; row < masks.rows(); ++row) {
    std::ranges::copy(masks.row<std::uint32_t>(row), &padded_[row * words_]);
  }
}

std::span<const std::uint32_t> Masks::row(std::size_t index) const {
  if (!array_) return {};
  if (!padded_.empty()) return std::span(padded_).subspan(index * words_, words_);
  return array_->row<std::uint32_t>(index).first(words_);
}

}  // namespace tokendraw::python
