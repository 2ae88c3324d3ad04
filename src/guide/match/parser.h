// Earley's parser, with interned frames in place of its columns. A frame holds no position in the
// text, and a call in last place adds none, so a list's tenth item has the threads of its second.
// That is what lets masks be reused, and keeps a grammar such as `root ::= ([a-z]+ " "?)+` finite.
#pragma once

#include <compare>
#include <unordered_map>

#include "guide/grammar/rules.h"

namespace tokendraw::guide {

// All that may follow a terminal or a rule: a set of places to go on from, each with the frame of
// its own rule. So it is a graph of call stacks, and equal graphs have equal numbers.
enum class Frame : std::uint32_t { start, complete };

// A terminal that is being read. Two kinds read no text: {empty_text, complete} says that the text
// may end here, and one with `nothing` waits at a Symbol::Kind::distinct.
struct Thread {
  Language rest;
  Frame then;

  auto operator<=>(const Thread&) const = default;
};

class Parser {
 public:
  // Both must outlive it.
  Parser(const Grammar& grammar, Languages& languages);

  // The threads that start once the terminals with these frames end. Valid until the next call.
  std::span<const Thread> threads_after(std::span<const Frame> frames);

  std::size_t bytes() const;

 private:
  struct Item {
    std::uint32_t position;  // In Grammar::symbols.
    std::uint32_t count;     // Of the matches of that symbol so far.
    std::uint32_t frame;     // Or kLocal plus the index of a call whose frame is not yet known.

    auto operator<=>(const Item&) const = default;
  };

  // A terminal or a rule that starts here, and where its callers go on.
  struct Call {
    Symbol symbol;
    std::vector<Item> returns;
    std::vector<std::uint32_t> callees;
    std::size_t unknown_callers = 0;
    std::uint32_t frame = kLocal;
  };

  static constexpr std::uint32_t kLocal = 1U << 31;

  std::vector<Thread> expand(std::uint32_t frame);
  Item after_match(Item item) const;
  void find_frames(std::vector<Call>& calls);

  const Grammar& grammar_;
  Languages& languages_;
  Interner<Item> frames_;
  Interner<Thread> expansions_;
  std::unordered_map<std::uint32_t, std::uint32_t> expansion_of_;
};

}  // namespace tokendraw::guide
