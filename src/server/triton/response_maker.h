// Collects a response's output tensors, in the types that its model declares.
#pragma once

#include <algorithm>
#include <ranges>
#include <span>

#include "server/triton/messages.h"

namespace tokendraw::server::triton {

class ResponseMaker {
 public:
  ResponseMaker(const ModelSpec& model, std::span<const std::string> asked)
      : model_(model), asked_(asked) {}

  // An output that is not usual is sent only to a client that names it, and one that the model
  // lacks is never sent.
  bool wants(std::string_view name, bool is_usual = true) const {
    return asked_.empty() ? is_usual && model_.find_output(name)
                          : std::ranges::count(asked_, name) > 0;
  }

  // Lines follow each other in row-major order, and short ones are padded to `line_size`, which is
  // by default the last extent.
  template <typename Lines, typename Number>
  void add(std::string_view name, Shape shape, const Lines& lines, Number pad,
           std::optional<std::int64_t> line_size = {}) {
    if (!wants(name)) return;
    const Datatype type = model_.find_output(name)->type;
    const auto extent = static_cast<std::size_t>(line_size.value_or(shape.back()));
    std::string raw;
    visit_number_type(type, [&]<typename T>(T) {
      raw.reserve(lines.size() * extent * sizeof(T));
      for (const auto& line : lines) {
        for (std::size_t i = 0; i < extent; ++i) {
          append_raw(raw, i < line.size() ? static_cast<T>(line[i]) : static_cast<T>(pad));
        }
      }
    });
    response_.outputs.emplace_back(std::string(name), type, std::move(shape), std::move(raw));
  }

  // A line for each row, or for each of its `width` beams; the longest sets the last extent.
  template <typename Lines, typename Number>
  void add_ragged(std::string_view name, Shape leading, const Lines& lines, Number pad) {
    leading.push_back(longest(lines));
    add(name, std::move(leading), lines, pad);
  }

  // One number for each item. Together they fill the shape.
  template <typename Items, typename Get>
  void add_each(std::string_view name, Shape shape, const Items& items, Get get) {
    const auto numbers = std::views::transform(items, get);
    add(name, std::move(shape), std::span(&numbers, 1), 0, std::ssize(items));
  }

  template <typename Rows, typename Get>
  void add_column(std::string_view name, const Rows& rows, Get get) {
    add_each(name, model_.is_batched() ? Shape{std::ssize(rows), 1} : Shape{1}, rows, get);
  }

  // As upstream, strings come without a batch axis.
  void add_strings(std::string_view name, const std::vector<std::string>& strings) {
    if (!wants(name)) return;
    std::string raw;
    for (const std::string& text : strings) append_raw_string(raw, text);
    response_.outputs.emplace_back(std::string(name), Datatype::bytes, Shape{std::ssize(strings)},
                                   std::move(raw));
  }

  template <typename Lines>
  static std::int64_t longest(const Lines& lines) {
    std::int64_t size = 0;
    for (const auto& line : lines) size = std::max<std::int64_t>(size, std::ssize(line));
    return size;
  }

  InferResponse take() { return std::move(response_); }

 private:
  const ModelSpec& model_;
  std::span<const std::string> asked_;
  InferResponse response_;
};

}  // namespace tokendraw::server::triton
