#include "guide/grammar/regex.h"

#include <algorithm>

#include "guide/grammar/guide_error.h"
#include "guide/grammar/regex_paths.h"

namespace tokendraw::guide {
namespace {

// A group with an assertion is written out once for each count.
constexpr std::int64_t kMaxUnrolled = 1000;

// How many characters every match of the node has, if that is 0 or 1.
std::optional<int> small_width(const RegexNode& node) {
  using enum RegexNode::Kind;
  if (node.kind == repeat) return std::nullopt;
  if (node.kind != sequence && node.kind != choice) return node.kind == chars ? 1 : 0;
  std::optional<int> width;
  for (const RegexNode& part : node.parts) {
    const std::optional own = small_width(part);
    if (!own || (node.kind == choice && width && own != width)) return std::nullopt;
    width = node.kind == choice ? *own : width.value_or(0) + *own;
  }
  return width > 1 ? std::nullopt : std::optional(width.value_or(0));
}

// Lowers a pattern from its end to its start. With the rest of the text in hand, a lookahead is an
// intersection. The text before is not in hand, so there is a rest for each class of its last
// character.
class RegexLowering {
 public:
  RegexLowering(Languages& languages, std::string_view pattern)
      : languages_(languages), root_(parse_regex(pattern)), paths_(languages, root_) {}

  Language lower(Extent extent, Interpretation view) {
    const Language after = extent == Extent::whole ? Language::empty_text : Language::anything;
    const Rests rests = followed_by(root_, always(after), view);
    if (extent == Extent::whole) return rests[0];
    if (is_uniform(rests)) return languages_.concat(Language::anything, rests[0]);
    std::vector<Language> later;
    for (std::size_t i = 1; i < rests.size(); ++i) {
      later.push_back(languages_.concat(languages_.chars(paths_.classes()[i]), rests[i]));
    }
    return languages_.unite(
        {rests[0], languages_.concat(Language::anything, languages_.unite(later))});
  }

 private:
  using Rests = std::vector<Language>;

  Rests always(Language rest) const { return Rests(paths_.classes().size(), rest); }

  static bool is_uniform(const Rests& rests) {
    return std::ranges::count(rests, rests[0]) == std::ssize(rests);
  }

  void add(Rests& rests, const Rests& more) {
    for (std::size_t i = 0; i < rests.size(); ++i) rests[i] = languages_.unite({rests[i], more[i]});
  }

  // The texts that match `node` and then the rest.
  Rests followed_by(const RegexNode& node, Rests rests, Interpretation view) {
    using enum RegexNode::Kind;
    const bool is_plain = !node.has_assertion();
    if (is_plain && is_uniform(rests)) {
      return always(languages_.concat(paths_.plain(node, view), rests[0]));
    }
    paths_.spend();
    if (is_plain || node.kind == previous || node.kind == next) {
      return along(&RegexPaths::once, node, rests, view);
    }
    if (node.kind == repeat) return repeated(node, std::move(rests), view);
    if (node.kind == sequence) {
      for (auto part = node.parts.rbegin(); part != node.parts.rend(); ++part) {
        rests = followed_by(*part, std::move(rests), view);
      }
      return rests;
    }
    if (node.kind == choice) {
      std::vector<std::vector<Language>> options(rests.size());
      for (const RegexNode& part : node.parts) {
        const Rests option = followed_by(part, rests, view);
        for (std::size_t i = 0; i < rests.size(); ++i) options[i].push_back(option[i]);
      }
      for (std::size_t i = 0; i < rests.size(); ++i) rests[i] = languages_.unite(options[i]);
      return rests;
    }
    const bool holds = node.kind == ahead;
    const bool is_narrow = (view == Interpretation::narrow) == holds;
    const Rests seen = followed_by(node.parts[0], always(Language::anything),
                                   is_narrow ? Interpretation::narrow : Interpretation::wide);
    for (std::size_t i = 0; i < rests.size(); ++i) {
      rests[i] = languages_.intersect({holds ? seen[i] : languages_.complement(seen[i]), rests[i]});
    }
    return rests;
  }

  Rests along(decltype(&RegexPaths::once) follow, const RegexNode& node, const Rests& rests,
              Interpretation view) {
    Rests result;
    for (std::size_t i = 0; i < rests.size(); ++i) {
      std::vector<Language> options;
      for (const auto& [gap, text] : (paths_.*follow)(node, {i}, view)) {
        options.push_back(languages_.concat(text, starting_in(gap.next, rests[gap.previous])));
      }
      result.push_back(languages_.unite(options));
    }
    return result;
  }

  Language starting_in(const CharSet& first, Language rest) {
    if (first == CharSet::all()) return rest;
    const bool may_end = first.contains(kEdge) && languages_.matches(rest, "");
    const Language end = may_end ? Language::empty_text : Language::nothing;
    if (rest == Language::empty_text) return end;
    const Language start =
        languages_.concat(languages_.chars(first & ~CharSet::of(kEdge)), Language::anything);
    return languages_.unite({end, languages_.intersect({start, rest})});
  }

  Rests repeated(const RegexNode& node, Rests rests, Interpretation view) {
    const RegexNode& body = node.parts[0];
    const std::int64_t max = rests == always(Language::anything) ? node.min : node.max;
    if ((max == kUnbounded ? node.min : max) > kMaxUnrolled) {
      throw GuideError("the pattern has a count above 1000 on a group with an assertion");
    }
    if (max == kUnbounded) {
      rests = body.has_lookahead() ? guarded_run(body, rests, view)
                                   : along(&RegexPaths::loop, body, rests, view);
    } else {
      const Rests after = rests;
      for (std::int64_t i = node.min; i < max; ++i) {
        rests = followed_by(body, std::move(rests), view);
        add(rests, after);
      }
    }
    for (std::int64_t i = 0; i < node.min; ++i) rests = followed_by(body, std::move(rests), view);
    return rests;
  }

  // As in ((?!no).)*$, where the body matches at every character: there is none at which it fails.
  Rests guarded_run(const RegexNode& body, const Rests& rests, Interpretation view) {
    const Rests step = followed_by(body, always(Language::anything), view);
    if (small_width(body) != 1 || !is_uniform(step) || !is_uniform(rests) ||
        (view == Interpretation::narrow && rests[0] != Language::empty_text)) {
      throw GuideError(
          "the pattern repeats a lookahead of several characters without limit, other than as in "
          "((?!no).)*$");
    }
    const auto ending_in = [&](Language some) {
      return languages_.concat(Language::anything,
                               languages_.intersect({some, languages_.lengths(1, kUnbounded)}));
    };
    const Language run = languages_.complement(ending_in(languages_.complement(step[0])));
    // The wide view may hold more than it must, so whatever comes before a longer rest will do.
    return always(rests[0] == Language::empty_text ? run
                                                   : languages_.unite({run, ending_in(rests[0])}));
  }

  Languages& languages_;
  const RegexNode root_;
  RegexPaths paths_;
};

}  // namespace

Language compile_regex(Languages& languages, std::string_view pattern, Extent extent,
                       Interpretation interpretation) {
  return RegexLowering(languages, pattern).lower(extent, interpretation);
}

}  // namespace tokendraw::guide
