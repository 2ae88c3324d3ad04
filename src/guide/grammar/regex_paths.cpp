#include "guide/grammar/regex_paths.h"

#include "guide/grammar/guide_error.h"

namespace tokendraw::guide {
namespace {

constexpr std::size_t kMaxClasses = 32;
// The Language of a loop can grow fourfold with each.
constexpr std::size_t kMaxLoopGaps = 12;
constexpr std::size_t kMaxAssertionSteps = 100'000;

// What the texts of a node with no assertion may begin and end with.
struct Ends {
  CharSet first;
  CharSet last;
  bool may_be_empty = true;
};

Ends find_ends(const RegexNode& node, Interpretation view) {
  using enum RegexNode::Kind;
  if (node.kind == chars) {
    const CharSet set = node.set(view) & ~CharSet::of(kEdge);
    return {set, set, false};
  }
  Ends ends{.may_be_empty = node.kind != choice};
  for (const RegexNode& part : node.parts) {
    const Ends own = find_ends(part, view);
    const bool is_choice = node.kind == choice;
    if (is_choice || ends.may_be_empty) ends.first = ends.first | own.first;
    ends.last = is_choice || own.may_be_empty ? ends.last | own.last : own.last;
    ends.may_be_empty =
        is_choice ? ends.may_be_empty || own.may_be_empty : ends.may_be_empty && own.may_be_empty;
  }
  if (node.kind == repeat && node.min == 0) ends.may_be_empty = true;
  return ends;
}

}  // namespace

RegexPaths::RegexPaths(Languages& languages, const RegexNode& root) : languages_(languages) {
  find_classes(root);
}

void RegexPaths::find_classes(const RegexNode& node) {
  for (const RegexNode& part : node.parts) find_classes(part);
  if (node.kind != RegexNode::Kind::previous) return;
  for (const CharSet* set : {&node.narrow, &node.wide}) {
    for (std::size_t i = classes_.size() - 1; i > 0; --i) {
      CharSet inside = classes_[i] & *set;
      if (inside.empty() || inside == classes_[i]) continue;
      classes_[i] = classes_[i] & ~*set;
      classes_.push_back(std::move(inside));
    }
  }
  if (classes_.size() > kMaxClasses) throw GuideError("the pattern has too many lookbehinds");
}

void RegexPaths::spend() {
  if (++work_ > kMaxAssertionSteps) throw GuideError("the pattern's assertions are too complex");
}

Language RegexPaths::plain(const RegexNode& node, Interpretation view) {
  using enum RegexNode::Kind;
  if (node.kind == chars) return languages_.chars(node.set(view));
  std::vector<Language> parts;
  parts.reserve(node.parts.size());
  for (const RegexNode& part : node.parts) parts.push_back(plain(part, view));
  if (node.kind == choice) return languages_.unite(parts);
  if (node.kind == repeat) return languages_.repeat(parts[0], node.min, node.max);
  Language text = Language::empty_text;
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    text = languages_.concat(*part, text);
  }
  return text;
}

RegexPaths::Paths RegexPaths::plain_paths(const RegexNode& node, const Gap& from,
                                          Interpretation view) {
  const Ends ends = find_ends(node, view);
  Paths paths;
  if (ends.may_be_empty) paths[from] = Language::empty_text;
  const CharSet first = ends.first & from.next;
  if (first.empty()) return paths;
  // An intersection is dearer to match, so there is one only where it drops something.
  Language text = plain(node, view);
  if (ends.may_be_empty || first != ends.first) {
    text = languages_.intersect(
        {text, languages_.concat(languages_.chars(first), Language::anything)});
  }
  for (std::size_t i = 1; i < classes_.size(); ++i) {
    const CharSet last = ends.last & classes_[i];
    const Language ending = languages_.concat(Language::anything, languages_.chars(last));
    const Language taken = node.kind == RegexNode::Kind::chars ? languages_.chars(first & last)
                           : last == ends.last ? text
                                               : languages_.intersect({text, ending});
    add(paths, taken, {{{i}, Language::empty_text}});
  }
  return paths;
}

void RegexPaths::add(Paths& paths, Language prefix, const Paths& more) {
  if (prefix == Language::nothing) return;
  for (const auto& [gap, text] : more) {
    paths[gap] = languages_.unite({paths[gap], languages_.concat(prefix, text)});
  }
}

RegexPaths::Paths RegexPaths::then(const Paths& paths, const RegexNode& node, Interpretation view,
                                   bool loops) {
  spend();
  Paths result;
  for (const auto& [gap, text] : paths) {
    add(result, text, loops ? loop(node, gap, view) : once(node, gap, view));
  }
  return result;
}

RegexPaths::Paths RegexPaths::once(const RegexNode& node, const Gap& from, Interpretation view) {
  using enum RegexNode::Kind;
  spend();
  if (!node.has_assertion()) return plain_paths(node, from, view);
  Paths paths;
  if (node.kind == previous) {
    if (!(node.set(view) & classes_[from.previous]).empty()) paths[from] = Language::empty_text;
  } else if (node.kind == next) {
    const Gap gap{from.previous, from.next & node.set(view)};
    if (!gap.next.empty()) paths[gap] = Language::empty_text;
  } else if (node.kind == choice) {
    for (const RegexNode& part : node.parts) {
      add(paths, Language::empty_text, once(part, from, view));
    }
  } else if (node.kind == sequence) {
    paths[from] = Language::empty_text;
    for (const RegexNode& part : node.parts) paths = then(paths, part, view);
  } else {
    paths[from] = Language::empty_text;
    for (std::int64_t i = 0; i < node.min; ++i) paths = then(paths, node.parts[0], view);
    if (node.max == kUnbounded) return then(paths, node.parts[0], view, true);
    Paths longest = paths;
    for (std::int64_t i = node.min; i < node.max; ++i) {
      longest = then(longest, node.parts[0], view);
      add(paths, Language::empty_text, longest);
    }
  }
  return paths;
}

RegexPaths::Paths RegexPaths::loop(const RegexNode& node, const Gap& from, Interpretation view) {
  struct State {
    Paths onward;  // To the gaps in which the loop goes on.
    Paths out;     // To those in which it ends.
  };
  // State i + 1 is gaps[i].
  std::vector<State> states{{.onward = {{from, Language::empty_text}}}};
  std::vector<Gap> gaps{from};
  while (states.size() <= gaps.size()) {
    const Gap gap = gaps[states.size() - 1];
    states.push_back({once(node, gap, view), {{gap, Language::empty_text}}});
    for (const auto& [reached, text] : states.back().onward) {
      if (std::ranges::count(gaps, reached) == 0) gaps.push_back(reached);
    }
    if (gaps.size() > kMaxLoopGaps) throw GuideError("the pattern repeats too many assertions");
  }
  // Removes each state, and joins the ways into it to the ways out of it.
  for (; !gaps.empty(); gaps.pop_back()) {
    State removed = std::move(states.back());
    states.pop_back();
    const Language stay = languages_.repeat(removed.onward[gaps.back()], 0, kUnbounded);
    removed.onward.erase(gaps.back());
    for (State& state : states) {
      const Language through = languages_.concat(state.onward[gaps.back()], stay);
      state.onward.erase(gaps.back());
      add(state.onward, through, removed.onward);
      add(state.out, through, removed.out);
    }
  }
  return states[0].out;
}

}  // namespace tokendraw::guide
