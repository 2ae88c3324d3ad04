// What one row of a batch says: the parameters, and the inputs that only Triton has.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tokendraw/params.h"

namespace tokendraw::server::triton {

template <typename T>
struct Matrix {
  std::size_t columns = 0;
  std::vector<T> values;

  bool operator==(const Matrix&) const = default;
};

// Decoded pictures of one size, one after another.
struct PixelArray {
  std::size_t width = 0;
  std::size_t height = 0;
  std::string rgb;

  bool operator==(const PixelArray&) const = default;
};

using WordList = std::vector<std::vector<TokenId>>;

// A field's type here decides both how its tensor is declared and how it is read.
struct Fields : SamplingParams {
  std::optional<std::string> text;
  std::optional<std::vector<std::string>> image_urls;
  std::optional<PixelArray> image_pixels;
  std::optional<std::vector<TokenId>> input_ids;
  std::optional<std::int64_t> input_length;
  std::optional<TokenId> pad_id;
  std::optional<std::int64_t> beam_width;
  std::optional<WordList> stop_words_list;
  std::optional<std::vector<std::string>> bias_words;
  std::optional<std::vector<float>> bias_weights;
  std::optional<std::string> guide_type;
  std::optional<std::string> guide;
  std::optional<std::vector<TokenId>> draft_ids;
  std::optional<Matrix<float>> draft_logits;
  std::optional<double> draft_threshold;

  std::optional<bool> stream;
  std::optional<bool> cancel;
  std::optional<bool> exclude_input;
  std::optional<bool> return_log_probs;
  std::optional<bool> return_finish_reason;
  std::optional<bool> return_stop_reason;
  std::optional<bool> return_perf_metrics;
  std::optional<bool> return_num_input_tokens;
  std::optional<bool> return_num_output_tokens;

  std::optional<Matrix<TokenId>> beams;  // For postprocessing.
  std::optional<std::vector<std::int64_t>> beam_lengths;
};

}  // namespace tokendraw::server::triton
