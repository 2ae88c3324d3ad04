// The plain types that every layer shares: token ids, rows of logits, logprobs and token masks.
//
//   const LogitsView logits{.data = floats, .rows = 8, .vocab_size = size};
#pragma once

#include <cstddef>
#include <cstdint>

namespace tokendraw {

/// An index into the vocabulary.
using TokenId = std::int32_t;

/// The type of a logit.
enum class DType { float32, float16, bfloat16 };

/// Rows of logits in host memory. Nothing in the library writes through it.
struct LogitsView {
  const void* data = nullptr;  ///< The first row's first logit.
  std::size_t rows = 0;        ///< How many rows there are.
  std::size_t vocab_size = 0;  ///< Logits in a row, which is contiguous.
  std::ptrdiff_t row_stride = static_cast<std::ptrdiff_t>(vocab_size);  ///< In elements.
  DType dtype = DType::float32;  ///< The type of the elements.

  const void* row(std::size_t index) const {
    const std::ptrdiff_t element_bytes = dtype == DType::float32 ? 4 : 2;
    return static_cast<const char*>(data) +
           static_cast<std::ptrdiff_t>(index) * row_stride * element_bytes;
  }
};

/// Which distribution a logprob describes.
enum class LogprobsMode {
  raw,        ///< The log-softmax of the model's own logits.
  processed,  ///< Of the distribution that the token was drawn from.
};

/// One entry of the top logprobs.
struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;
  bool kept = true;  ///< False if a mask, a ban or a filter left this token out of the draw.

  bool operator==(const TokenLogprob&) const = default;
};

/// A token mask has xgrammar's layout: bit `id % 32` of word `id / 32` is set if `id` is allowed.
constexpr std::size_t mask_words(std::size_t vocab_size) { return (vocab_size + 31) / 32; }

}  // namespace tokendraw
