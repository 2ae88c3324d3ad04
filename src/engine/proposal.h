// Draft proposals, and the acceptance rates from which their chances are estimated.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw::engine {

// Tokens that may come next.
struct Proposal {
  std::vector<TokenId> tokens;
  std::vector<double> chances;  // That each is right, and all before it too.

  // Adds a token whose chance, if those before it are right, is `chance`.
  void add(TokenId token, double chance) {
    tokens.push_back(token);
    chances.push_back(chances.empty() ? chance : chances.back() * chance);
  }
};

// How often one kind of draft token has been accepted recently.
class AcceptanceRate {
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
  static constexpr double kKept = 0.998;

  double hits_ = 0;
  double tries_ = 0;
};

// One rate for each kind of token that a source proposes, such as each length of n-gram match.
using AcceptanceRates = std::array<AcceptanceRate, 9>;

// What an engine has learnt of one source from all its requests. It is counts alone, never text.
struct SharedRates {
  AcceptanceRates rates;
  double trust = 0.5;  // How well they have described recent sequences.
};

struct EngineRates {
  SharedRates callers_draft;
  SharedRates ngrams;
  SharedRates guide;
};

// A sequence's own acceptance rates for one source. Their prior mixes the engine's rates with fixed
// ones, weighted by which of the two has predicted this sequence better. So if earlier requests
// copied their prompts and this one does not, it wastes only a long draft or two.
class SourceRates {
 public:
  using Priors = std::array<double, std::tuple_size_v<AcceptanceRates>>;

  // Both must outlive it. Only the engine's thread may call the methods.
  SourceRates(const Priors& priors, SharedRates& shared) : priors_(&priors), shared_(&shared) {}

  double chance(std::size_t kind) const {
    return own_[kind].chance(std::lerp((*priors_)[kind], shared_chance(kind), trust()));
  }

  void record(std::size_t kind, bool hit) {
    const auto likelihood = [hit](double chance) { return hit ? chance : 1 - chance; };
    const double as_shared = trust() * likelihood(shared_chance(kind));
    const double as_usual = (1 - trust()) * likelihood((*priors_)[kind]);
    trust_ = std::clamp(as_shared / (as_shared + as_usual), kLeastTrust, 1 - kLeastTrust);
    shared_->trust = std::lerp(shared_->trust, *trust_, kTrustLearning);
    own_[kind].record(hit);
    shared_->rates[kind].record(hit);
  }

 private:
  static constexpr double kLeastTrust = 0.03;
  static constexpr double kTrustLearning = 0.1;

  double trust() const { return trust_.value_or(shared_->trust); }
  double shared_chance(std::size_t kind) const {
    return shared_->rates[kind].chance((*priors_)[kind]);
  }

  const Priors* priors_;
  SharedRates* shared_;
  AcceptanceRates own_;
  std::optional<double> trust_;  // The chance that the engine's rates are the ones that apply.
};

}  // namespace tokendraw::engine
