#include "text/reasoning_cursor.h"

#include <algorithm>
#include <utility>

namespace tokendraw {

std::string_view bare_marker(std::string_view marker) {
  marker.remove_prefix(std::min(marker.find_first_not_of('\n'), marker.size()));
  return marker.substr(0, marker.find_last_not_of('\n') + 1);
}

ReasoningCursor::ReasoningCursor(std::string_view open, std::string_view close, bool is_open,
                                 std::size_t healed_bytes)
    : open_(open),
      close_(close),
      phase_(is_open ? Phase::opened : Phase::opening),
      healed_bytes_(healed_bytes) {}

ReasoningCursor::Parts ReasoningCursor::push(std::string_view piece) {
  piece.remove_prefix(std::min(std::exchange(healed_bytes_, 0), piece.size()));
  std::size_t at = 0;
  const auto is_in = [&](Phase phase) { return phase_ == phase && at < piece.size(); };
  const auto skip_breaks = [&](Phase phase, Phase next) {
    while (is_in(phase) && take_break(piece[at])) ++at;
    if (is_in(phase)) enter(next);
  };

  for (; is_in(Phase::opening); ++at) {
    if (matched_ == 0 && take_break(piece[at])) continue;
    if (piece[at] != open_[matched_]) {
      enter(Phase::answer);
      return {.answer = piece};
    }
    if (++matched_ == open_.size()) enter(Phase::opened);
  }
  skip_breaks(Phase::opened, Phase::reasoning);
  const std::size_t start = at;
  while (is_in(Phase::reasoning)) match_close(piece[at++]);
  const std::string_view reasoning = piece.substr(start, at - start);
  skip_breaks(Phase::closed, Phase::answer);
  return {reasoning, piece.substr(at)};
}

void ReasoningCursor::enter(Phase phase) {
  phase_ = phase;
  matched_ = 0;
  breaks_ = 0;
}

bool ReasoningCursor::take_break(char byte) {
  if (byte != '\n' || breaks_ == kMostBreaks) return false;
  ++breaks_;
  return true;
}

// The longest start of the marker that ends the text. Markers are too short to need a table.
void ReasoningCursor::match_close(char byte) {
  const std::string_view seen = close_.substr(0, matched_);
  std::size_t length = matched_ + 1;
  while (length > 0 &&
         (close_[length - 1] != byte || !seen.ends_with(close_.substr(0, length - 1)))) {
    --length;
  }
  matched_ = length;
  if (matched_ == close_.size()) enter(Phase::closed);
}

}  // namespace tokendraw
