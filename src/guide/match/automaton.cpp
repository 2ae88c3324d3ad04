#include "guide/match/automaton.h"

namespace tokendraw::guide {

Automaton::Automaton(std::shared_ptr<const Grammar> grammar, std::function<void()> check)
    : grammar_(std::move(grammar)),
      languages_(grammar_->languages),
      parser_(*grammar_, languages_) {
  to_state({}, {});  // State::dead.
  languages_.set_check(std::move(check));
}

std::size_t Automaton::bytes() const {
  return languages_.bytes() - grammar_->languages.bytes() + parser_.bytes() + states_.bytes() +
         edges_.size() * sizeof(Edges*) + edge_bytes_;
}

bool Automaton::is_complete(State state) const {
  return std::ranges::binary_search(threads(state), Thread{Language::empty_text, Frame::complete});
}

State Automaton::start() { return to_state({}, {Frame::start}); }

State Automaton::unite(State one, State other) {
  std::vector<Thread> both;
  std::ranges::merge(threads(one), threads(other), std::back_inserter(both));
  return to_state(std::move(both), {});
}

std::pair<State, State> Automaton::split_at_distinct(State state) {
  const std::span all = threads(state);
  std::vector<Frame> opened;
  while (opened.size() < all.size() && all[opened.size()].rest == Language::nothing) {
    opened.push_back(all[opened.size()].then);
  }
  if (opened.empty()) return {State::dead, state};
  std::vector<Thread> others(all.begin() + std::ssize(opened), all.end());
  return {to_state({}, std::move(opened)), to_state(std::move(others), {})};
}

State Automaton::to_state(std::vector<Thread> threads, std::vector<Frame> ended) {
  if (!ended.empty()) {
    sort_unique(ended);
    const std::span started = parser_.threads_after(ended);
    threads.insert(threads.end(), started.begin(), started.end());
  }
  languages_.spend(threads.size());
  sort_unique(threads);
  const State state{states_.intern(threads)};
  edges_.resize(states_.size());
  return state;
}

Automaton::Edges& Automaton::add_edges(State state) {
  std::vector<Language> rests(threads(state).size());
  std::ranges::transform(threads(state), rests.begin(), &Thread::rest);
  auto edges = std::make_unique<Edges>();
  edges->ascii.fill(State::unknown);
  edges->cuts = languages_.cuts(std::move(rests));
  edges->cuts.shrink_to_fit();
  edges->targets.assign(edges->cuts.size(), State::unknown);
  edges->source = state;
  edge_bytes_ += sizeof(Edges) + edges->cuts.size() * (sizeof(char32_t) + sizeof(State));
  return *(edges_[index(state)] = std::move(edges));
}

State Automaton::add_target(Edges& edges, std::size_t edge) {
  const auto [first, last] = edges.range(edge);
  std::vector<Thread> reading;
  std::vector<Frame> ended;
  languages_.spend(threads(edges.source).size());
  for (const Thread& thread : threads(edges.source)) {
    const Language rest = languages_.derivative(thread.rest, first);
    if (rest == Language::nothing || !languages_.is_live(rest)) continue;
    if (rest != Language::empty_text) reading.push_back({rest, thread.then});
    if (languages_.accepts_empty(rest)) ended.push_back(thread.then);
  }
  const State state = reading.empty() && ended.empty()
                          ? State::dead
                          : to_state(std::move(reading), std::move(ended));
  for (char32_t character = first; character <= last && character < edges.ascii.size();
       ++character) {
    edges.ascii[character] = state;
  }
  return edges.targets[edge] = state;
}

bool Automaton::takes_any(Edges& edges, CharSet::Range characters) {
  for (std::size_t edge = edges.edge_of(characters.first);
       edge < edges.cuts.size() && edges.cuts[edge] <= characters.second; ++edge) {
    if (target(edges, edge) != State::dead) return true;
  }
  return false;
}

State Automaton::after_token(State state, TokenId token) {
  std::vector<Frame> ended;
  for (const Thread& thread : threads(state)) {
    if (is_within(languages_.token_bounds(thread.rest), token)) ended.push_back(thread.then);
  }
  return ended.empty() ? State::dead : to_state({}, std::move(ended));
}

}  // namespace tokendraw::guide
