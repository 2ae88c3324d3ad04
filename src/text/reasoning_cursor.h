// Tells reasoning from the answer, a token's bytes at a time.
//
//   phase:   opening      opened  reasoning                closed  answer
//   bytes:   \n <think>   \n      Let me see.\n</think>    \n\n    It is 4.
//
// An output that does not begin with the opening marker goes from `opening` straight to `answer`.
#pragma once

#include <cstddef>
#include <string_view>

namespace tokendraw {

// A marker without the line breaks at its ends, which are optional.
std::string_view bare_marker(std::string_view marker);

// It keeps no text, so it is cheap to copy.
class ReasoningCursor {
 public:
  enum class Phase { opening, opened, reasoning, closed, answer };

  // The most line breaks on one side of a marker that count as part of it.
  static constexpr std::size_t kMostBreaks = 4;

  // The ends of a token's bytes. What comes before them is the opening marker, or may be.
  struct Parts {
    std::string_view reasoning;  // With the closing marker.
    std::string_view answer;
  };

  ReasoningCursor() = default;  // All is answer.

  // The markers are bare, and must outlive it. The first `healed_bytes` are the prompt's.
  ReasoningCursor(std::string_view open, std::string_view close, bool is_open,
                  std::size_t healed_bytes);

  Parts push(std::string_view piece);

  Phase phase() const { return phase_; }
  bool is_reasoning() const { return phase_ == Phase::opened || phase_ == Phase::reasoning; }

  // How many of the last bytes begin the marker that it is looking for.
  std::size_t matched() const { return matched_; }

 private:
  void enter(Phase phase);
  bool take_break(char byte);
  void match_close(char byte);

  std::string_view open_;
  std::string_view close_;
  Phase phase_ = Phase::answer;
  std::size_t matched_ = 0;
  std::size_t breaks_ = 0;
  std::size_t healed_bytes_ = 0;
};

}  // namespace tokendraw
