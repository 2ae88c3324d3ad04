#include "text/stop_strings.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

namespace tokendraw {

// An Aho-Corasick automaton. A state is the longest suffix of the text that is a prefix of a stop
// string. That is exactly the text to hold back, so a sequence needs no buffer.
//
//   For "abc" and "bd":   "" --a--> "a" --b--> "ab" --c--> "abc" (match)
//                          |                    :
//                          |                    v  fallback: the longest suffix that is a state
//                          +---------b-------> "b" --d--> "bd" (match)
//
// In "ab", the byte d has no edge. So it falls back to "b", releases "a", and matches "bd".
class StopStrings::Automaton {
 public:
  explicit Automaton(std::span<const std::string> stops) : stops_(stops.begin(), stops.end()) {
    // Level by level, so that the shorter states that a new one falls back to are complete.
    struct Cursor {
      const std::string* stop;
      std::uint32_t state;
    };
    std::vector<Cursor> cursors;
    cursors.reserve(stops_.size());
    for (const std::string& stop : stops_) cursors.push_back({&stop, 0});
    for (std::size_t depth = 0; !cursors.empty(); ++depth) {
      std::erase_if(cursors, [&](const Cursor& cursor) { return cursor.stop->size() == depth; });
      for (Cursor& cursor : cursors) {
        cursor.state = extend(cursor.state, std::string_view(*cursor.stop).substr(0, depth + 1));
        if (cursor.stop->size() == depth + 1) states_[cursor.state].match = cursor.stop;
      }
    }
  }

  std::uint32_t next(std::uint32_t state, char byte) const {
    for (;; state = states_[state].fallback) {
      if (const auto edge = edges_.find(key(state, byte)); edge != edges_.end())
        return edge->second;
      if (state == 0) return 0;
    }
  }

  std::string_view held(std::uint32_t state) const { return states_[state].text; }
  const std::string* match(std::uint32_t state) const { return states_[state].match; }

 private:
  struct State {
    std::string_view text;
    std::uint32_t fallback = 0;
    const std::string* match = nullptr;  // The longest stop string that ends `text`.
  };

  static std::uint64_t key(std::uint32_t state, char byte) {
    return std::uint64_t{state} << 8 | static_cast<unsigned char>(byte);
  }

  std::uint32_t extend(std::uint32_t parent, std::string_view text) {
    const auto [edge, is_new] = edges_.try_emplace(key(parent, text.back()), states_.size());
    if (is_new) {
      const std::uint32_t fallback = parent == 0 ? 0 : next(states_[parent].fallback, text.back());
      states_.push_back({text, fallback, states_[fallback].match});
    }
    return edge->second;
  }

  std::vector<std::string> stops_;
  std::vector<State> states_{1};
  std::unordered_map<std::uint64_t, std::uint32_t> edges_;
};

StopStrings::StopStrings(std::span<const std::string> stops, bool include_stop)
    : automaton_(stops.empty() ? nullptr : std::make_shared<Automaton>(stops)),
      include_stop_(include_stop) {}

const std::string* StopStrings::push(std::string_view text, bool may_stop, std::string& released) {
  if (!automaton_) {
    released += text;
    return nullptr;
  }
  const std::string_view held = include_stop_ ? "" : automaton_->held(state_);
  const std::string* match = nullptr;
  std::size_t read = 0;
  while (read < text.size() && match == nullptr) {
    state_ = automaton_->next(state_, text[read++]);
    if (may_stop) match = automaton_->match(state_);
  }

  // What is not released is always an end of `held` followed by the bytes read.
  std::size_t count = held.size() + read;
  if (!include_stop_) count -= match != nullptr ? match->size() : automaton_->held(state_).size();
  released += held.substr(0, count);
  released += text.substr(0, count - std::min(count, held.size()));
  if (match != nullptr) state_ = 0;
  return match;
}

const std::string* StopStrings::find(std::string_view stop) const {
  if (!automaton_) return nullptr;
  std::uint32_t state = 0;
  for (const char byte : stop) state = automaton_->next(state, byte);
  const std::string* match = automaton_->match(state);
  return match != nullptr && *match == stop ? match : nullptr;
}

void StopStrings::finish(std::string& released) {
  if (automaton_ && !include_stop_) released += automaton_->held(state_);
  state_ = 0;
}

}  // namespace tokendraw
