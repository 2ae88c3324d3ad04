// Python values, read strictly: a wrong type is a TypeError that names it, and is never converted.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

namespace tokendraw::python {

namespace nb = nanobind;

[[noreturn]] void refuse_type(std::string_view name, std::string_view expected, nb::handle got);

// Python's and NumPy's integers, but not booleans.
bool is_integer(nb::handle value);

// A list, a tuple, or an array as a list.
nb::list read_items(nb::handle value, std::string_view name);

// For bool, float, double, std::string, and integers of 32 and 64 bits.
template <typename T>
T read(nb::handle value, std::string_view name);

template <>
bool read(nb::handle value, std::string_view name);
template <>
double read(nb::handle value, std::string_view name);
template <>
float read(nb::handle value, std::string_view name);
template <>
std::string read(nb::handle value, std::string_view name);

// Any signed or unsigned 64-bit integer, as a seed is.
template <>
std::uint64_t read(nb::handle value, std::string_view name);

// A count: 0 or more.
std::size_t read_size(nb::handle value, std::string_view name);

template <typename T>
std::vector<T> read_list(nb::handle value, std::string_view name) {
  std::vector<T> items;
  for (const nb::handle item : read_items(value, name)) items.push_back(read<T>(item, name));
  return items;
}

void check_row_count(std::string_view name, std::size_t count, std::size_t rows);

// One value for all rows, or a list with one for each.
template <typename T>
class PerRow {
 public:
  PerRow(nb::handle value, std::string_view name, std::size_t rows) {
    if (is_integer(value)) {
      all_ = read<T>(value, name);
      return;
    }
    each_ = read_list<T>(value, name);
    check_row_count(name, each_.size(), rows);
  }

  T operator[](std::size_t row) const { return each_.empty() ? all_ : each_[row]; }

 private:
  T all_{};
  std::vector<T> each_;
};

}  // namespace tokendraw::python
