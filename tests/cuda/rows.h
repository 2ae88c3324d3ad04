// Seeded rows of logits.
#pragma once

#include <cmath>
#include <random>
#include <vector>

namespace tokendraw::testing {

inline std::vector<float> normal_logits(std::size_t count, float spread) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> logits(count);
  for (float& logit : logits) logit = normal(random);
  return logits;
}

// As a model's: a tokenizer numbers common tokens first, so the likely ones share the first tiles.
inline std::vector<float> clustered_logits(std::size_t count) {
  std::vector<float> logits = normal_logits(count, 1.5f);
  for (std::size_t i = 0; i < count; ++i) logits[i] += 20 - 2 * std::log(i + 20.0f);
  return logits;
}

}  // namespace tokendraw::testing
