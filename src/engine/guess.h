#pragma once

#include <vector>

#include "tokendraw/types.h"

namespace tokendraw::engine {

// Tokens that may come next.
struct Guess {
  std::vector<TokenId> tokens;
  std::vector<double> chances;  // That each is right, and all before it too.

  // Adds a token whose chance, if those before it are right, is `chance`.
  void add(TokenId token, double chance) {
    tokens.push_back(token);
    chances.push_back(chances.empty() ? chance : chances.back() * chance);
  }
};

// How often one kind of guess has been right of late.
class HitRate {
 public:
  // With little evidence it stays near `prior`.
  double chance(double prior) const {
    return (hits_ + kPriorTries * prior) / (tries_ + kPriorTries);
  }

  void record(bool hit) {
    fade();
    hits_ += hit ? 1 : 0;
    tries_ += 1;
  }

  void fade() {
    hits_ *= kKept;
    tries_ *= kKept;
  }

 private:
  static constexpr double kPriorTries = 5;
  static constexpr double kKept = 0.995;

  double hits_ = 0;
  double tries_ = 0;
};

}  // namespace tokendraw::engine
