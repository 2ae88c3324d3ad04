// Makes the constraints of one model. Those of one grammar share its automaton and masks, which are
// kept for the few grammars that were used last.
#pragma once

#include <chrono>
#include <list>
#include <memory>
#include <mutex>

#include "guide/grammar/rules.h"
#include "guide/match/vocabulary.h"
#include "tokendraw/constraint.h"

namespace tokendraw::guide {

// Thread-safe, and must be in a shared_ptr.
class Matchers : public std::enable_shared_from_this<Matchers> {
 public:
  // A call into a constraint throws InvalidRequest once it has taken `call_time` of CPU.
  Matchers(const Tokenizer& tokenizer, std::chrono::nanoseconds call_time)
      : vocabulary_(tokenizer), call_time_(call_time) {}

  const TokenTexts& token_texts() const { return vocabulary_.texts(); }

  // At the start of the text. It does no work yet.
  std::unique_ptr<Constraint> start(std::shared_ptr<const Grammar> grammar);

 private:
  class Matcher;
  class Shared;

  std::shared_ptr<Shared> share(const std::shared_ptr<const Grammar>& grammar);

  const GrammarVocabulary vocabulary_;
  const std::chrono::nanoseconds call_time_;
  std::mutex mutex_;
  std::list<std::shared_ptr<Shared>> recent_;
};

}  // namespace tokendraw::guide
