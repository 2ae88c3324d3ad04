#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <random>
#include <vector>

#include "kernels/row_math.h"

namespace tokendraw::testing {

// A seeded row with its edits and filters, made to be awkward: ties, odd lengths, masks, NaN.
class RandomCase {
 public:
  explicit RandomCase(std::uint64_t seed, std::size_t vocab_size = 0) : random_(seed) {
    size_ = vocab_size > 0 ? vocab_size
                           : pick<std::size_t>({1 + below(40), 120 + below(20), 1 + below(700),
                                                128 * (1 + below(8)), 1000 + below(5000)});
    dtype_ = pick({DType::float32, DType::float32, DType::float16, DType::bfloat16});
    make_logits();
    make_edits();
    if (one_in(3)) make_penalties();
    params = {.filters = {.temperature = pick({0.0, 0.05, 0.7, 0.7, 1.0, 1.0, 2.5, 50.0}),
                          .top_k = pick<std::int64_t>(
                              {0, 0, 0, 2, 5, 40, static_cast<std::int64_t>(below(size_ + 3))}),
                          .top_p = pick({1.0, 1.0, 0.9, 0.9999, 0.01, uniform()}),
                          .min_p = pick({0.0, 0.0, 0.0, 0.05, 1e-4, uniform()})},
              .seed = random_(),
              .sequence = static_cast<std::uint32_t>(below(3)),
              .position = static_cast<std::uint32_t>(below(1000)),
              .edits = {mask_, bias_, edits_, {penalized_, pick({1.0f, 1.3f}), offsets_}}};
    if (one_in(2)) choose_band_filters(params.filters);
  }
  RandomCase(const RandomCase&) = delete;

  // The row starts one element into its memory, so that it is never aligned.
  LogitsView logits() const {
    const void* data = floats_.data() + 1;
    if (dtype_ != DType::float32) data = halves_.data() + 1;
    return {.data = data, .rows = 1, .vocab_size = size_, .dtype = dtype_};
  }

  std::size_t below(std::size_t limit) { return random_() % limit; }

  RowParams params;

 private:
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  double uniform() { return static_cast<double>(random_() >> 11) * 0x1p-53; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }

  void choose_band_filters(Filters& filters) {
    filters.top_n_sigma = pick({0.0, 0.0, -1.0, 1.0, 2.0, 5 * uniform()});
    filters.typical_p = pick({1.0, 1.0, 0.95, 0.9999, 0.01, 1 - uniform()});
    filters.xtc_probability = pick({0.0, 0.5, 1.0});
    filters.xtc_threshold = pick({0.1, 0.1, 0.0, 0.6, 1e-3, uniform() / 20});
  }

  void make_logits() {
    std::normal_distribution<float> normal(pick({0.0f, -30.0f, 100.0f}),
                                           pick({1e-9f, 0.5f, 2.2f, 2.2f, 9.0f}));
    const bool has_ties = one_in(3);
    const double banned_share = pick({0.0, 0.0, 0.1, 0.95});
    floats_.resize(1 + size_);
    for (float& logit : floats_) {
      logit = has_ties ? std::round(normal(random_)) : normal(random_);
      if (uniform() < banned_share) logit = -kernels::kInfinity;
    }
    if (one_in(8)) std::ranges::sort(floats_);
    if (one_in(20)) floats_[1 + below(size_)] = pick({NAN, -NAN, kernels::kInfinity});
    floats_[0] = NAN;
    for (const float logit : floats_) halves_.push_back(narrow(logit));
  }

  // Cuts digits off; the tests read the result back through the reference.
  std::uint16_t narrow(float value) const {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    if (dtype_ == DType::bfloat16) return bits >> 16;
    const std::uint32_t sign = bits >> 16 & 0x8000;
    if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
    return sign | std::bit_cast<std::uint32_t>(std::abs(value) * 0x1p-112f) >> 13;
  }

  void make_edits() {
    if (one_in(3)) {
      mask_.resize(mask_words(size_));
      const std::size_t thinning = 1 + below(6);
      for (std::uint32_t& word : mask_) {
        word = ~0u;
        for (std::size_t i = 0; i < thinning; ++i) word &= random_();
      }
    }
    if (one_in(8)) {
      bias_.resize(size_);
      for (float& bias : bias_) bias = static_cast<float>(uniform() * 4 - 2);
    }
    // Edits matter most on the tokens that hold a block's maximum.
    const auto best_near = [&](std::size_t token) {
      const auto start = floats_.begin() + 1;
      return std::max_element(start + token, start + std::min(size_, token + 128)) - start;
    };
    for (std::size_t left = pick<std::size_t>({0, 0, 1, 10, 300}); left > 0; --left) {
      const std::size_t token = one_in(2) ? below(size_) : best_near(below(size_));
      edits_.push_back({static_cast<TokenId>(token), pick({1.0f, 1.0f, 1.3f, 0.8f}),
                        pick({0.0f, -0.5f, -3.0f, 2.0f, -kernels::kInfinity})});
    }
  }

  void make_penalties() {
    penalized_.resize(mask_words(size_));
    const std::size_t odds = pick<std::size_t>({1, 3, 50});
    for (std::size_t token = 0; token < size_; ++token) {
      if (!one_in(odds)) continue;
      penalized_[token / 32] |= 1u << token % 32;
      offsets_.push_back(pick({0.0f, -0.5f, -3.0f}));
    }
  }

  std::mt19937_64 random_;
  std::size_t size_;
  DType dtype_;
  std::vector<float> floats_;
  std::vector<std::uint16_t> halves_;
  std::vector<std::uint32_t> mask_;
  std::vector<float> bias_;
  std::vector<TokenEdit> edits_;
  std::vector<std::uint32_t> penalized_;
  std::vector<float> offsets_;
};

}  // namespace tokendraw::testing
