// Reads the arrays of a batch that cuda.h describes. The kernels do so on the device, and the CPU
// operators of the Python package on the host.
#pragma once

#include "kernels/row_math.h"
#include "params/filter_table.h"
#include "tokendraw/cuda.h"

namespace tokendraw::cuda {

TOKENDRAW_HOST_DEVICE inline double value_at(const PerRow<double>& values, std::uint32_t index) {
  const void* data = values.each.data;
  if (!data) return values.all;
  return values.each.is_wide ? static_cast<const double*>(data)[index]
                             : static_cast<const float*>(data)[index];
}

template <typename T>
TOKENDRAW_HOST_DEVICE std::int64_t value_at(const PerRow<T>& values, std::uint32_t index) {
  const void* data = values.each.data;
  if (!data) return static_cast<std::int64_t>(values.all);
  if (values.each.is_wide) return static_cast<const std::int64_t*>(data)[index];
  const std::int32_t value = static_cast<const std::int32_t*>(data)[index];
  return values.each.is_signed ? std::int64_t{value} : static_cast<std::uint32_t>(value);
}

// Calls visit(column, member of Filters) for each filter. Host code may pass a host function.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <typename AnyParams, typename Visit>
TOKENDRAW_HOST_DEVICE void for_each_column(AnyParams& params, Visit visit) {
  static_assert(sizeof(Filters) == 64, "a new filter needs a column in Params, and a line here");
  visit(params.temperature, &Filters::temperature);
  visit(params.top_k, &Filters::top_k);
  visit(params.top_p, &Filters::top_p);
  visit(params.min_p, &Filters::min_p);
  visit(params.top_n_sigma, &Filters::top_n_sigma);
  visit(params.typical_p, &Filters::typical_p);
  visit(params.xtc_probability, &Filters::xtc_probability);
  visit(params.xtc_threshold, &Filters::xtc_threshold);
}

TOKENDRAW_HOST_DEVICE inline Filters filters_at(const Params& params, std::uint32_t slot) {
  if (params.filters) return params.filters[slot];
  Filters filters;
  for_each_column(
      params, [&](const auto& column, auto member) { filters.*member = value_at(column, slot); });
  return filters;
}

// Whether a row may have a filter beside temperature, top-k, top-p and min-p.
TOKENDRAW_HOST_DEVICE inline bool has_rare_filters(const Params& params) {
  bool any = params.filters != nullptr;
  for_each_column(params, [&](const auto& column, auto member) {
    const void* own = &column;
    const bool is_common = own == &params.temperature || own == &params.top_k ||
                           own == &params.top_p || own == &params.min_p;
    any |= !is_common && (column.each.data != nullptr || column.all != Filters{}.*member);
  });
  return any;
}

struct RowPenalties {
  float repetition;
  double presence;
  double frequency;

  TOKENDRAW_HOST_DEVICE bool are_neutral() const {
    return repetition == 1 && presence == 0 && frequency == 0;
  }
};

// This and find_row clear `is_valid` if they find something out of range.
TOKENDRAW_HOST_DEVICE inline RowPenalties penalties_at(const PenaltyState& state,
                                                       std::uint32_t slot, bool& is_valid) {
  const RowPenalties penalties{static_cast<float>(value_at(state.repetition, slot)),
                               value_at(state.presence, slot), value_at(state.frequency, slot)};
  is_valid &= kernels::is_valid(TokenEdit{0, penalties.repetition}, 1) &&
              fabs(penalties.presence) < HUGE_VAL && fabs(penalties.frequency) < HUGE_VAL;
  return penalties;
}

template <typename T>
TOKENDRAW_HOST_DEVICE const T* find_row(const Table<T>& table, std::uint32_t own, bool& is_valid) {
  if (!table.data) return nullptr;
  const std::int64_t index = table.index ? std::int64_t{table.index[own]} : std::int64_t{own};
  if (index < 0) return nullptr;
  if (static_cast<std::size_t>(index) < table.rows) return table.data + index * table.row_stride;
  is_valid = false;
  return nullptr;
}

}  // namespace tokendraw::cuda
