#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <span>
#include <vector>

#include "kernels/cuda/columns.h"
#include "tokendraw/cuda.h"

namespace tokendraw::testing {

// Moves one call's data to the device and back. Each array is an allocation of its exact size, so
// that a sanitizer sees an overrun.
class Staging {
 public:
  template <typename T>
  T* copy(const std::vector<T>& values) {
    cuda::DeviceMemory& memory = memory_.emplace_back(values.size() * sizeof(T));
    memory.upload(values.data());
    return static_cast<T*>(memory.data());
  }

  // It starts as garbage, and finish() fills `values` from it.
  template <typename T>
  T* output(std::vector<T>& values, std::size_t count) {
    values.resize(count);
    void* data = copy(std::vector<unsigned char>(count * sizeof(T), 0x7b));
    downloads_.emplace_back(&memory_.back(), values.data());
    return static_cast<T*>(data);
  }

  // The workspace starts as garbage too.
  template <typename Batch>
  cuda::Context context(const Batch& batch, std::size_t blocks_per_row = 0) {
    const std::vector<unsigned char> bytes(cuda::workspace_bytes(batch), 0x7b);
    return {copy(bytes), bytes.size(), nullptr, blocks_per_row};
  }

  void finish() {
    for (const auto& [memory, destination] : downloads_) memory->download(destination);
  }

  // The copy starts `offset` bytes past a multiple of 16.
  LogitsView logits(LogitsView view, std::size_t offset) {
    const std::size_t element = view.dtype == DType::float32 ? 4 : 2;
    const std::size_t bytes = ((view.rows - 1) * view.row_stride + view.vocab_size) * element;
    std::vector<unsigned char> memory(offset + bytes, 0xff);
    std::memcpy(memory.data() + offset, view.data, bytes);
    view.data = copy(memory) + offset;
    return view;
  }

  template <typename Row>
  cuda::Input input(const LogitsView& view, std::span<const Row> rows, std::size_t offset = 0) {
    const std::size_t size = view.vocab_size;
    std::vector<std::int32_t> logits_row, starts{0};
    std::vector<TokenEdit> tokens;
    for (const Row& row : rows) {
      logits_row.push_back(row.logits_row.value_or(logits_row.size()));
      tokens.insert(tokens.end(), row.edits.tokens.begin(), row.edits.tokens.end());
      // Here they go as TokenEdits. slots_test.cpp has those that the GPU takes as counts.
      const Penalties& penalties = row.edits.penalties;
      for (std::size_t id = 0, count = 0; count < penalties.offsets.size(); ++id) {
        if ((penalties.mask[id / 32] >> id % 32 & 1) == 0) continue;
        tokens.push_back(
            {static_cast<TokenId>(id), penalties.repetition, penalties.offsets[count++]});
      }
      starts.push_back(tokens.size());
    }
    // Lists in order are said to be, so that every test covers both ways of reading them.
    bool are_sorted = true;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      are_sorted &= std::ranges::is_sorted(tokens.begin() + starts[i],
                                           tokens.begin() + starts[i + 1], {}, &TokenEdit::token);
    }
    return {logits(view, offset),
            rows.size(),
            copy(logits_row),
            {table(rows, &RowEdits::mask, mask_words(size)), table(rows, &RowEdits::bias, size),
             copy(tokens), tokens.size(), tokens.empty() ? nullptr : copy(starts), are_sorted}};
  }

  // Filters can be given in two forms. Batches of an odd size take the columns that they need, so
  // that every test covers both.
  cuda::Params params(std::span<const RowParams> rows) {
    std::vector<Filters> filters;
    for (const RowParams& row : rows) filters.push_back(row.filters);
    cuda::Params params{.seed = column(rows, &RowParams::seed),
                        .sequence = column(rows, &RowParams::sequence),
                        .position = column(rows, &RowParams::position)};
    if (rows.size() % 2 == 1) {
      cuda::for_each_column(params, [&](auto& values, auto member) {
        const auto is_set = [&](const Filters& own) { return own.*member != Filters{}.*member; };
        if (std::ranges::any_of(filters, is_set)) values = column(filters, member);
      });
    } else {
      params.filters = copy(filters);
    }
    return params;
  }

 private:
  template <typename Rows, typename Row, typename T>
  cuda::PerRow<T> column(const Rows& rows, T Row::* field) {
    if (rows.size() == 1) return {rows[0].*field};
    std::vector<T> values;
    values.reserve(rows.size());
    for (const Row& row : rows) values.push_back(row.*field);
    return {.each = copy(values)};
  }

  // A table cannot hold a row that is too short, so that one gets an index past the end.
  template <typename Row, typename T>
  cuda::Table<T> table(std::span<const Row> rows, std::span<const T> RowEdits::* field,
                       std::size_t width) {
    std::vector<T> data;
    std::vector<std::int32_t> index;
    for (const Row& row : rows) {
      const std::span<const T> values = row.edits.*field;
      index.push_back(values.empty() ? -1 : data.size() / width);
      if (values.empty()) continue;
      if (values.size() < width) index.back() = rows.size();
      data.insert(data.end(), values.begin(), values.end());
      data.resize(data.size() - values.size() + width);
    }
    if (data.empty()) return {};
    return {.data = copy(data), .rows = data.size() / width, .width = width, .index = copy(index)};
  }

  std::deque<cuda::DeviceMemory> memory_;
  std::vector<std::pair<const cuda::DeviceMemory*, void*>> downloads_;
};

}  // namespace tokendraw::testing
