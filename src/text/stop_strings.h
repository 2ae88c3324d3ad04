// Finds the first stop string in a text that arrives in chunks: the match that completes first,
// then the longest.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace tokendraw {

// Copies share one Aho-Corasick automaton, so a copy is a pointer and an integer.
class StopStrings {
 public:
  // `stops` are UTF-8; empty ones never match. With `include_stop`, a match stays in the text.
  StopStrings(std::span<const std::string> stops, bool include_stop);

  // Reads `text`, and appends to `released` what can no longer be part of a match. Returns the stop
  // string that ends the text, or null; it lives as long as any copy of this object. Matches that
  // complete while `may_stop` is false are plain text.
  const std::string* push(std::string_view text, bool may_stop, std::string& released);

  bool empty() const { return !automaton_; }
  const std::string* find(std::string_view stop) const;  // Null if it is not one of them.

  // Appends what was held back. After a match that is nothing.
  void finish(std::string& released);

 private:
  class Automaton;

  std::shared_ptr<const Automaton> automaton_;  // Null without stop strings.
  std::uint32_t state_ = 0;
  bool include_stop_;
};

}  // namespace tokendraw
