#include "llama/import/weight_type.h"

#include <llama.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>
#include <stdexcept>

namespace tokendraw::llama {
namespace {

constexpr std::array<WeightType, 8> kWeightTypes{{
    {"f32", GGML_TYPE_F32, GGML_TYPE_F32, GGML_TYPE_F32, LLAMA_FTYPE_ALL_F32},
    {"f16", GGML_TYPE_F16, GGML_TYPE_F16, GGML_TYPE_F16, LLAMA_FTYPE_MOSTLY_F16},
    {"bf16", GGML_TYPE_BF16, GGML_TYPE_BF16, GGML_TYPE_BF16, LLAMA_FTYPE_MOSTLY_BF16},
    {"q8_0", GGML_TYPE_Q8_0, GGML_TYPE_Q8_0, GGML_TYPE_Q8_0, LLAMA_FTYPE_MOSTLY_Q8_0},
    {"q6_k", GGML_TYPE_Q6_K, GGML_TYPE_Q8_0, GGML_TYPE_Q8_0, LLAMA_FTYPE_MOSTLY_Q6_K},
    {"q5_0", GGML_TYPE_Q5_0, GGML_TYPE_Q5_0, GGML_TYPE_Q8_0, LLAMA_FTYPE_MOSTLY_Q5_0},
    {"q4_k", GGML_TYPE_Q4_K, GGML_TYPE_Q5_0, GGML_TYPE_Q8_0, LLAMA_FTYPE_MOSTLY_Q4_K_S},
    {"q4_0", GGML_TYPE_Q4_0, GGML_TYPE_Q4_0, GGML_TYPE_Q8_0, LLAMA_FTYPE_MOSTLY_Q4_0},
}};

// f16's steps end at 2^-24, so below this a matrix would keep few more bits than bf16 has.
constexpr float kLeastHalfScale = 0x1p-12F;

template <typename Visit>
void for_each_row(const TensorRule& matrix, const Visit& visit) {
  const std::int64_t columns = matrix.shape[1], slab_rows = kSlabElements / columns + 1;
  std::vector<float> values;
  for (std::int64_t first = 0; first < matrix.rows(); first += slab_rows) {
    values.resize(std::min(slab_rows, matrix.rows() - first) * columns);
    matrix.read(first * columns, values);
    for (std::size_t at = 0; at < values.size(); at += columns) {
      visit(std::span<const float>(values).subspan(at, columns));
    }
  }
}

float largest_of(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

bool fits_f16(const TensorRule& matrix) {
  if (matrix.stored.dtype == "F16") return true;
  float largest = 0;
  for_each_row(matrix, [&](auto row) { largest = std::max(largest, largest_of(row)); });
  return largest == 0 || (largest >= kLeastHalfScale && largest <= kMaxHalf);
}

// Bounds each matrix's input for any text. Before its weights g, an RMS norm's output has a length
// of at most sqrt(width). So a row w that reads it gives at most sqrt(width) * |w * g|, and since
// neither SiLU nor GELU enlarges a value, a neuron gives at most its gate's bound times its up's.
// Attention gives a weighted mean of values, so their bound is its own.
class OverflowGuard {
 public:
  explicit OverflowGuard(Architecture& model) {
    for (TensorRule& rule : model.tensors) rules_[rule.target] = &rule;
  }

  void mark() {
    guard("output_norm", {find("output.weight") ? "output" : "token_embd"});
    for (int layer = 0;; ++layer) {
      const std::string block = "blk." + std::to_string(layer) + ".";
      if (!find(block + "attn_norm.weight")) return;
      const std::vector<float> attention_limits =
          guard(block + "attn_norm",
                {block + "attn_q", block + "attn_k", block + "attn_v", block + "attn_qkv"});
      std::vector<double> values;  // Of a fused matrix, the queries and the keys count too.
      add_bounds(block + "attn_v", attention_limits, values);
      add_bounds(block + "attn_qkv", attention_limits, values);
      if (std::ranges::any_of(values, [](double bound) { return bound > kMaxHalf; })) {
        widen(block + "attn_output");
      }
      const std::vector<float> limits =
          guard(block + "ffn_norm", {block + "ffn_gate", block + "ffn_up"});
      std::vector<double> bounds;  // The gates, then the ups, which may be one matrix.
      add_bounds(block + "ffn_gate", limits, bounds);
      add_bounds(block + "ffn_up", limits, bounds);
      for (std::size_t i = 0, neurons = bounds.size() / 2; i < neurons; ++i) {
        if (bounds[i] * bounds[neurons + i] > kMaxHalf) widen(block + "ffn_down");
      }
    }
  }

 private:
  TensorRule* find(const std::string& name) const {
    const auto entry = rules_.find(name);
    return entry == rules_.end() ? nullptr : entry->second;
  }

  void widen(const std::string& matrix) {
    if (TensorRule* rule = find(matrix + ".weight")) rule->stays_f32 = true;
  }

  static std::vector<float> vector_of(const TensorRule& rule) {
    std::vector<float> values(rule.shape[0]);
    rule.read(0, values);
    return values;
  }

  // Gives the limit of each of the norm's outputs.
  std::vector<float> guard(const std::string& norm, const std::vector<std::string>& readers) {
    std::vector<float> limits = vector_of(*find(norm + ".weight"));
    const float length = std::sqrt(static_cast<float>(limits.size()));
    for (float& limit : limits) limit *= length;
    if (largest_of(limits) > kMaxHalf) {
      for (const std::string& reader : readers) widen(reader);
    }
    return limits;
  }

  void add_bounds(const std::string& name, const std::vector<float>& limits,
                  std::vector<double>& bounds) const {
    const TensorRule *matrix = find(name + ".weight"), *bias = find(name + ".bias");
    if (!matrix) return;
    const double shift = bias ? largest_of(vector_of(*bias)) : 0;
    for_each_row(*matrix, [&](auto row) {
      double squares = 0;
      for (std::size_t i = 0; i < row.size(); ++i) {
        const double term = row[i] * limits[i];
        squares += term * term;
      }
      bounds.push_back(std::sqrt(squares) + shift);
    });
  }

  std::map<std::string, TensorRule*> rules_;
};

}  // namespace

const WeightType& weight_type(std::string_view name) {
  std::string names = "auto";
  for (const WeightType& type : kWeightTypes) {
    if (type.name == name) return type;
    names.append(", ").append(type.name);
  }
  throw std::runtime_error("dtype \"" + std::string(name) + "\" is not supported: only " + names);
}

const WeightType& choose_type(Architecture& model, std::string_view dtype) {
  // Vectors stay in f32 under every type.
  auto matrices = model.tensors |
                  std::views::filter([](const TensorRule& rule) { return rule.shape.size() == 2; });
  if (is_automatic(dtype)) {
    const auto is_wide = [](const TensorRule& rule) { return rule.stored.element_bytes() > 2; };
    if (std::ranges::any_of(matrices, is_wide)) return weight_type("f32");
    if (!std::ranges::all_of(matrices, fits_f16)) return weight_type("bf16");
  } else if (dtype != "f16") {
    return weight_type(dtype);
  }
  if (!model.guards_f16) return weight_type("f16");
  OverflowGuard(model).mark();

  // If that would take much memory, bf16 has the same range and holds a BF16 checkpoint exactly.
  std::int64_t weights = 0, widened = 0;
  for (const TensorRule& rule : matrices) {
    weights += rule.rows() * rule.shape[1];
    if (rule.stays_f32) widened += rule.rows() * rule.shape[1];
  }
  const auto is_bf16 = [](const TensorRule& rule) { return rule.stored.dtype == "BF16"; };
  if (!is_automatic(dtype) || widened <= weights / 8 || !std::ranges::all_of(matrices, is_bf16)) {
    return weight_type("f16");
  }
  for (TensorRule& rule : matrices) rule.stays_f32 = false;
  return weight_type("bf16");
}

}  // namespace tokendraw::llama
