// What a forward pass costs for each number of tokens, learnt from the passes themselves. On a CPU
// a second token may add a third to the time, and on a GPU nothing.
#pragma once

#include <array>
#include <cstddef>

namespace tokendraw::engine {

// The log of the cost is linear between some knots. Only the ratio of two passes in a row is used,
// so the machine's load and the contexts' lengths, which change slowly, cancel out.
class PassCosts {
 public:
  PassCosts();

  // As a multiple of the cost of one token.
  double cost(std::size_t tokens) const;

  void observe(std::size_t tokens, double seconds);

  // The next pass cannot be compared with the last.
  void interrupt() { last_tokens_ = 0; }

 private:
  static constexpr std::array<double, 17> kKnots{1,  2,  3,  4,  5,  6,   8,   12, 16,
                                                 24, 32, 48, 63, 64, 128, 256, 512};
  using Segments = std::array<double, kKnots.size() - 1>;

  static Segments covered_by(std::size_t tokens);

  Segments priors_{};
  Segments rises_{};  // Of the log of the cost, over each segment.
  std::size_t last_tokens_ = 0;
  double last_seconds_ = 0;
};

}  // namespace tokendraw::engine
