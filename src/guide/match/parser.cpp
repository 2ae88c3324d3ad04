#include "guide/match/parser.h"

namespace tokendraw::guide {

Parser::Parser(const Grammar& grammar, Languages& languages)
    : grammar_(grammar), languages_(languages) {
  // Frame's two values. The end of the root's call has an empty frame, like no other item.
  const Item root{0, 0, static_cast<std::uint32_t>(Frame::complete)};
  frames_.append({&root, 1});
  frames_.append({});
}

std::size_t Parser::bytes() const {
  constexpr std::size_t kMapEntry = 40;
  return frames_.bytes() + expansions_.bytes() + expansion_of_.size() * kMapEntry;
}

// Terminals that end together are expanded together, so that they share the calls that follow.
std::span<const Thread> Parser::threads_after(std::span<const Frame> frames) {
  auto frame = static_cast<std::uint32_t>(frames[0]);
  if (frames.size() > 1) {
    std::vector<Item> items;
    for (const Frame each : frames) {
      const std::span more = frames_[static_cast<std::uint32_t>(each)];
      items.insert(items.end(), more.begin(), more.end());
      languages_.spend(more.size());
    }
    sort_unique(items);
    frame = frames_.intern(items);
  }
  auto known = expansion_of_.find(frame);
  if (known == expansion_of_.end()) {
    known = expansion_of_.emplace(frame, expansions_.intern(expand(frame))).first;
  }
  return expansions_[known->second];
}

Parser::Item Parser::after_match(Item item) const {
  const Symbol& symbol = grammar_.symbols[item.position];
  if (item.count + 1 == symbol.max) return {item.position + 1, 0, item.frame};
  // Past the minimum, a count matters only under a maximum.
  if (symbol.max != kEndless || item.count < symbol.min) ++item.count;
  return item;
}

std::vector<Thread> Parser::expand(std::uint32_t frame) {
  using enum Symbol::Kind;
  std::vector<Thread> threads;
  std::vector<Call> calls;
  Interner<std::uint32_t> callees;
  Interner<Item> items;  // Those not yet visited are the work list.
  const auto add = [&](Item item) { items.intern({&item, 1}); };
  const auto resume = [&](std::uint32_t at) {
    languages_.spend(frames_[at].size());
    for (const Item& item : frames_[at]) add(item);
  };

  resume(frame);
  for (std::uint32_t next = 0; next < items.size(); ++next) {
    languages_.spend(4);
    const Item item = items[next][0];
    const Symbol& symbol = grammar_.symbols[item.position];
    if (symbol.kind == end) {
      if (Frame{item.frame} == Frame::complete) {
        threads.push_back({Language::empty_text, Frame::complete});
      }
      // A rule that began here is empty, and its callers have stepped over it already.
      if (item.frame < kLocal) resume(item.frame);
      continue;
    }
    const bool may_skip = symbol.kind == rule ? item.count >= symbol.min
                                              : languages_.accepts_empty(Language{symbol.id});
    if (may_skip) add({item.position + 1, 0, item.frame});
    if (symbol.kind == terminal && Language{symbol.id} == Language::empty_text) continue;

    const std::uint32_t key = symbol.id * 2 + (symbol.kind == rule);
    const std::uint32_t index = callees.intern({&key, 1});
    if (index == calls.size()) {
      calls.push_back({symbol});
      const Grammar::Body body = symbol.kind == rule ? grammar_.rules[symbol.id] : Grammar::Body{};
      for (std::uint32_t i = body.first; i < body.last; ++i) {
        add({grammar_.starts[i], 0, kLocal + index});
      }
    }
    calls[index].returns.push_back(after_match(item));
    if (item.frame >= kLocal) {
      calls[item.frame - kLocal].callees.push_back(index);
      ++calls[index].unknown_callers;
    }
  }

  find_frames(calls);
  for (const Call& call : calls) {
    if (call.symbol.kind != rule) threads.push_back({Language{call.symbol.id}, Frame{call.frame}});
  }
  sort_unique(threads);
  return threads;
}

// A call's frame holds its callers' frames, so those are found first.
void Parser::find_frames(std::vector<Call>& calls) {
  const auto settle = [&](Call& call) {
    for (Item& item : call.returns) {
      if (item.frame >= kLocal) item.frame = calls[item.frame - kLocal].frame;
    }
  };
  std::vector<Call*> ready;
  for (Call& call : calls) {
    if (call.unknown_callers == 0) ready.push_back(&call);
  }
  std::vector<Item> items;
  while (!ready.empty()) {
    Call& call = *ready.back();
    ready.pop_back();
    settle(call);
    items.clear();
    for (const Item& item : call.returns) {
      const bool is_last = grammar_.symbols[item.position].kind == Symbol::Kind::end &&
                           Frame{item.frame} != Frame::complete;
      const std::span more = is_last ? frames_[item.frame] : std::span(&item, 1);
      items.insert(items.end(), more.begin(), more.end());
      languages_.spend(more.size());
    }
    sort_unique(items);
    call.frame = frames_.intern(items);
    for (const std::uint32_t callee : call.callees) {
      if (--calls[callee].unknown_callers == 0) ready.push_back(&calls[callee]);
    }
  }

  // Left recursion makes frames that hold themselves. They get their numbers before their items.
  std::uint32_t next = frames_.size();
  for (Call& call : calls) {
    if (call.unknown_callers > 0) call.frame = next++;
  }
  for (Call& call : calls) {
    if (call.unknown_callers == 0) continue;
    settle(call);
    frames_.append(call.returns);
  }
}

}  // namespace tokendraw::guide
