#include "packed_rows.h"

#include <algorithm>
#include <functional>
#include <map>

#include "params/filter_table.h"
#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

template <typename T>
nb::tuple packed(const std::vector<T>& values, const char* dtype, std::size_t width = 0) {
  return nb::make_tuple(nb::bytes(values.data(), values.size() * sizeof(T)), dtype, width);
}

// `value(row)` of each sequence's first row.
template <typename T, typename Value>
std::vector<T> by_sequence(std::span<const RowParams> rows, std::size_t steps, Value value) {
  std::vector<T> values;
  for (std::size_t i = 0; i < rows.size(); i += steps)
    values.push_back(static_cast<T>(std::invoke(value, rows[i])));
  return values;
}

// The rows of one SamplingParams point to the same mask or bias, which is packed once.
template <typename T>
void pack_table(std::span<const RowParams> rows, std::span<const T> RowEdits::* member,
                const char* name, const char* index_name, nb::dict& arrays) {
  std::map<const T*, std::int32_t> places;
  std::vector<T> table;
  std::vector<std::int32_t> index(rows.size(), -1);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::span<const T> own = rows[i].edits.*member;
    if (own.empty()) continue;
    const auto [place, is_new] = places.try_emplace(own.data(), places.size());
    if (is_new) table.insert(table.end(), own.begin(), own.end());
    index[i] = place->second;
  }
  if (places.empty()) return;
  arrays[name] =
      packed(table, std::is_integral_v<T> ? "int32" : "float32", table.size() / places.size());
  arrays[index_name] = packed(index, "int32");
}

void pack_token_edits(std::span<const RowParams> rows, nb::dict& arrays) {
  std::vector<TokenEdit> edits;
  std::vector<std::int32_t> starts{0};
  for (const RowParams& row : rows) {
    edits.insert(edits.end(), row.edits.tokens.begin(), row.edits.tokens.end());
    starts.push_back(static_cast<std::int32_t>(edits.size()));
  }
  if (edits.empty()) return;
  arrays["edits"] = packed(edits, "int32", 3);
  arrays["edit_starts"] = packed(starts, "int32");
}

}  // namespace

nb::dict pack_arrays(std::span<const RowParams> rows, std::size_t steps) {
  nb::dict arrays;
  arrays["seeds"] = packed(by_sequence<std::int64_t>(rows, steps, &RowParams::seed), "int64");
  arrays["positions"] =
      packed(by_sequence<std::int64_t>(rows, steps, &RowParams::position), "int64");
  arrays["sequences"] =
      packed(by_sequence<std::int64_t>(rows, steps, &RowParams::sequence), "int64");
  for_each_filter([&]<typename T>(FilterRow<T> filter) {
    const auto values = by_sequence<T>(
        rows, steps, [&](const RowParams& row) { return row.filters.*filter.filter; });
    if (std::ranges::all_of(values, [&](T value) { return value == Filters{}.*filter.filter; }))
      return;
    arrays[filter.name] = packed(values, std::is_integral_v<T> ? "int64" : "float64");
  });
  pack_table(rows, &RowEdits::mask, "mask", "mask_rows", arrays);
  pack_table(rows, &RowEdits::bias, "bias", "bias_rows", arrays);
  pack_token_edits(rows, arrays);
  return arrays;
}

nb::dict pack_options(std::span<const RowParams> rows) {
  nb::dict options;
  if (rows.empty() || !rows[0].logprobs) return options;
  for (const RowParams& row : rows) {
    if (!row.named_logprobs.empty())
      throw InvalidRequest("logprob_token_ids", "is not supported on a GPU");
    if (row.logprobs != rows[0].logprobs || row.top_logprobs.size() != rows[0].top_logprobs.size())
      throw InvalidRequest("logprobs", "on a GPU, all rows must share logprobs and logprobs_mode");
  }
  options["top_count"] = rows[0].top_logprobs.size();
  options["logprobs_mode"] = rows[0].logprobs == LogprobsMode::raw ? "raw" : "processed";
  return options;
}

}  // namespace tokendraw::python
