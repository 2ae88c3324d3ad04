#pragma once

#include <xgrammar/matcher.h>

#include <chrono>
#include <memory>

#include "guide/vocabulary.h"
#include "tokendraw/constraint.h"

namespace tokendraw::guide {

// A Constraint over xgrammar's matcher. It runs on the decode thread, where a slow grammar stalls
// every request. So each token earns it `token_time` of CPU, and it fails its own request once it
// is ten tokens' time behind.
class Matcher final : public Constraint {
 public:
  Matcher(const xgrammar::CompiledGrammar& grammar,
          std::shared_ptr<const GrammarVocabulary> vocabulary, std::chrono::nanoseconds token_time);

  std::unique_ptr<Constraint> fork() const override;
  bool fill_mask(std::span<std::uint32_t> mask) override;
  void accept(TokenId token) override;
  bool is_complete() const override;
  std::optional<std::string> forced_after(std::string_view text) const override;

 private:
  Matcher(const Matcher&) = default;  // Shares xgrammar's state.

  void charge(std::chrono::nanoseconds started);

  mutable xgrammar::GrammarMatcher matcher_;  // forced_after() moves it, and moves it back.
  std::shared_ptr<const GrammarVocabulary> vocabulary_;
  Utf8State utf8_ = Utf8State::between;
  std::chrono::nanoseconds token_time_;
  std::chrono::nanoseconds excess_time_{0};
  mutable bool is_slow_to_look_ahead_ = false;
};

}  // namespace tokendraw::guide
