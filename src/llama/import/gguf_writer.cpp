#include "llama/import/gguf_writer.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <stdexcept>

namespace tokendraw::llama {
namespace {

// A tensor as it lies in the GGUF file.
struct Layout {
  std::int64_t rows;
  std::int64_t columns;
  ggml_type type;
  TensorShape kernel;
};

Layout layout_of(const TensorRule& rule, const WeightType& type) {
  if (rule.shape.size() == 1) return {1, rule.shape[0], GGML_TYPE_F32};
  // A convolution's kernel, with a row for each output.
  if (rule.shape.size() == 4) {
    return {rule.shape[0], rule.shape[1] * rule.shape[2] * rule.shape[3], GGML_TYPE_F32,
            rule.shape};
  }
  const std::int64_t rows = rule.transposed ? rule.shape[1] : rule.rows();
  const std::int64_t columns = rule.shape[rule.transposed ? 0 : 1];
  if (rule.stays_f32) return {rows, columns, GGML_TYPE_F32};
  const ggml_type wanted = rule.target.starts_with("blk.") ? type.matrices : type.embeddings;
  for (const ggml_type candidate : {wanted, type.narrow_matrices}) {
    if (columns % ggml_blck_size(candidate) == 0) return {rows, columns, candidate};
  }
  return {rows, columns, GGML_TYPE_F16};
}

std::size_t bytes_of(const Layout& layout) {
  return ggml_row_size(layout.type, layout.columns) * layout.rows;
}

void declare(Metadata& metadata, const std::string& name, const Layout& layout) {
  const std::unique_ptr<ggml_context, void (*)(ggml_context*)> context(
      ggml_init({.mem_size = 2 * ggml_tensor_overhead(), .no_alloc = true}), ggml_free);
  ggml_tensor* tensor = ggml_new_tensor_2d(context.get(), layout.type, layout.columns, layout.rows);
  if (const TensorShape& kernel = layout.kernel; !kernel.empty()) {
    tensor = ggml_reshape_4d(context.get(), tensor, kernel[3], kernel[2], kernel[1], kernel[0]);
  }
  gguf_add_tensor(metadata.get(), ggml_set_name(tensor, name.c_str()));
}

std::vector<float> transposed(const std::vector<float>& values, std::size_t rows) {
  const std::size_t columns = values.size() / rows;
  std::vector<float> result(values.size());
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t column = 0; column < columns; ++column) {
      result[column * rows + row] = values[row * columns + column];
    }
  }
  return result;
}

// transformers rotates row i of a head with row i + head / 2, and libllama row 2i with 2i + 1.
std::vector<float> paired(const std::vector<float>& values, std::size_t head, std::size_t columns) {
  std::vector<float> result(values.size());
  for (std::size_t row = 0; row < values.size() / columns; ++row) {
    const std::size_t place = row % head;
    const std::size_t source = row - place + place / 2 + place % 2 * (head / 2);
    std::copy_n(&values[source * columns], columns, &result[row * columns]);
  }
  return result;
}

void check_range(const TensorRule& rule, const std::vector<float>& values, ggml_type type) {
  // The quantised types keep their scales in 16 bits.
  const float most = type == GGML_TYPE_F32 || type == GGML_TYPE_BF16 ? FLT_MAX : kMaxHalf;
  const auto bad =
      std::ranges::find_if_not(values, [most](float x) { return std::abs(x) <= most; });
  if (bad == values.end()) return;
  throw std::runtime_error("the tensor " + rule.source +
                           (std::isfinite(*bad)
                                ? std::string(" has a value too large for ") + ggml_type_name(type)
                                : " is damaged: it holds NaN or infinity"));
}

template <typename Emit>
void convert(const TensorRule& rule, const Layout& layout, const Emit& emit) {
  const std::int64_t head = std::max<std::int64_t>(rule.rotary_head, 1);
  const std::int64_t slab_rows =
      rule.transposed ? layout.rows : (kSlabElements / (layout.columns * head) + 1) * head;
  std::vector<float> values;
  std::vector<char> bytes;
  for (std::int64_t row = 0; row < layout.rows; row += slab_rows) {
    const Layout slab{std::min(slab_rows, layout.rows - row), layout.columns, layout.type};
    values.resize(slab.rows * slab.columns);
    rule.read(row * slab.columns, values);
    check_range(rule, values, slab.type);
    if (rule.transposed) values = transposed(values, slab.columns);
    if (head > 1) values = paired(values, head, rule.shape.size() == 1 ? 1 : slab.columns);
    bytes.resize(bytes_of(slab));
    ggml_quantize_chunk(slab.type, values.data(), bytes.data(), 0, slab.rows, slab.columns,
                        nullptr);
    emit(bytes);
  }
}

}  // namespace

void write_gguf(Architecture& architecture, const WeightType& type, const ByteSink& sink) {
  Metadata& metadata = architecture.metadata;
  metadata.set_count("general.file_type", type.file_type);
  metadata.set_count("general.quantization_version", GGML_QNT_VERSION);
  const std::size_t alignment = gguf_get_alignment(metadata.get());
  std::uint64_t total = 0;
  const auto add = [&](const std::string& name, const Layout& layout) {
    declare(metadata, name, layout);
    total += GGML_PAD(bytes_of(layout), alignment);
  };
  for (const TensorRule& rule : architecture.tensors) add(rule.target, layout_of(rule, type));
  for (const auto& [name, values] : architecture.constants) {
    add(name, {1, std::ssize(values), GGML_TYPE_F32});
  }

  std::vector<char> header(gguf_get_meta_size(metadata.get()));
  gguf_get_meta_data(metadata.get(), header.data());
  total += header.size();
  std::uint64_t written = 0;
  const auto emit = [&](std::span<const char> bytes) {
    if (!bytes.empty()) sink(bytes, total);
    written += bytes.size();
  };
  const auto pad = [&] { emit(std::vector<char>(GGML_PAD(written, alignment) - written)); };
  emit(header);
  for (const TensorRule& rule : architecture.tensors) {
    convert(rule, layout_of(rule, type), emit);
    pad();
  }
  for (const auto& [name, values] : architecture.constants) {
    emit({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
    pad();
  }
}

}  // namespace tokendraw::llama
