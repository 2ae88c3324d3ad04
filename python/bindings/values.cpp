#include "values.h"

#include <limits>
#include <utility>

#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

nb::object as_python_int(nb::handle value, std::string_view name) {
  if (!is_integer(value)) refuse_type(name, "an integer", value);
  PyObject* index = PyNumber_Index(value.ptr());
  if (index == nullptr) throw nb::python_error();
  return nb::steal(index);
}

template <typename T>
T read_integer(nb::handle value, std::string_view name) {
  const nb::object integer = as_python_int(value, name);
  T result = 0;
  if (nb::try_cast(integer, result)) return result;
  throw InvalidRequest(std::string(name),
                       "must be from " + std::to_string(std::numeric_limits<T>::min()) + " to " +
                           std::to_string(std::numeric_limits<T>::max()) + ", got " +
                           nb::str(integer).c_str());
}

bool is_instance(nb::handle value, const char* module, const char* type) {
  return nb::isinstance(value, nb::module_::import_(module).attr(type));
}

}  // namespace

void refuse_type(std::string_view name, std::string_view expected, nb::handle got) {
  const std::string message = std::string(name) + ": must be " + std::string(expected) + ", got " +
                              nb::inst_name(got).c_str();
  throw nb::type_error(message.c_str());
}

bool is_integer(nb::handle value) {
  if (PyLong_Check(value.ptr())) return !PyBool_Check(value.ptr());
  return PyIndex_Check(value.ptr()) && is_instance(value, "numbers", "Integral");
}

nb::list read_items(nb::handle value, std::string_view name) {
  const nb::object items =
      nb::hasattr(value, "tolist") ? value.attr("tolist")() : nb::borrow(value);
  if (!nb::isinstance<nb::list>(items) && !nb::isinstance<nb::tuple>(items) &&
      !is_instance(items, "builtins", "range")) {
    refuse_type(name, "a list", value);
  }
  return nb::list(nb::handle(items));
}

template <>
bool read(nb::handle value, std::string_view name) {
  if (!PyBool_Check(value.ptr()) && !is_instance(value, "numpy", "bool_")) {
    refuse_type(name, "True or False", value);
  }
  return static_cast<bool>(nb::bool_(value));
}

template <>
double read(nb::handle value, std::string_view name) {
  if (!PyFloat_Check(value.ptr()) &&
      (PyBool_Check(value.ptr()) || !is_instance(value, "numbers", "Real"))) {
    refuse_type(name, "a number", value);
  }
  double result = 0;
  if (!nb::try_cast(value, result)) throw InvalidRequest(std::string(name), "must be finite");
  return result;
}

template <>
float read(nb::handle value, std::string_view name) {
  return static_cast<float>(read<double>(value, name));
}

template <typename T>
T read(nb::handle value, std::string_view name) {
  return read_integer<T>(value, name);
}
template std::int32_t read(nb::handle, std::string_view);
template std::uint32_t read(nb::handle, std::string_view);
template std::int64_t read(nb::handle, std::string_view);

template <>
std::uint64_t read(nb::handle value, std::string_view name) {
  if (as_python_int(value, name) < nb::int_(0)) return read_integer<std::int64_t>(value, name);
  return read_integer<std::uint64_t>(value, name);
}

template <>
std::string read(nb::handle value, std::string_view name) {
  if (!nb::isinstance<nb::str>(value)) refuse_type(name, "a string", value);
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) {
    PyErr_Clear();
    throw InvalidRequest(std::string(name), "holds half of a surrogate pair, which is not text");
  }
  return {text, static_cast<std::size_t>(size)};
}

std::size_t read_size(nb::handle value, std::string_view name) {
  return read_integer<std::uint32_t>(value, name);
}

void check_row_count(std::string_view name, std::size_t count, std::size_t rows) {
  if (count == rows) return;
  throw InvalidRequest(std::string(name), "must have one entry for each of the " +
                                              std::to_string(rows) + " rows, got " +
                                              std::to_string(count));
}

}  // namespace tokendraw::python
