// The half of Languages that reads text.
#include <numeric>
#include <queue>
#include <unordered_set>

#include "guide/grammar/guide_error.h"
#include "guide/grammar/languages.h"

namespace tokendraw::guide {
namespace {

bool covers(std::span<const std::uint32_t> bounds, const CharSet& set) {
  return std::ranges::all_of(set.ranges(), [&](const CharSet::Range& range) {
    const auto end = std::ranges::upper_bound(bounds, range.first);
    return (end - bounds.begin()) % 2 == 1 && *end > range.second;
  });
}

// After the backslash, as Python and JavaScript write it.
std::string escape_of(char character) {
  const std::size_t index = std::string_view("\"\\\b\f\n\r\t").find(character);
  if (index != std::string_view::npos) return {"\"\\bfnrt"[index]};
  return {'u', '0', '0', "01"[character / 16], "0123456789abcdef"[character % 16]};
}

}  // namespace

// Bounds the recursion, which runs in the server's own process.
class Languages::Descent {
 public:
  explicit Descent(Languages& languages) : depth_(languages.depth_) {
    constexpr std::size_t kMaxDepth = 1000;
    if (depth_ == kMaxDepth) throw GuideError("the patterns are nested too deeply");
    languages.spend(1);
    ++depth_;
  }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --depth_; }

 private:
  std::size_t& depth_;
};

Language Languages::derivative(Language language, char32_t character) {
  if (language == Language::anything) return language;
  if (facts(language).most == 0 || kind(language) == Kind::tokens) return Language::nothing;
  if (kind(language) == Kind::chars) {
    return is_within(words(language), character) ? Language::empty_text : Language::nothing;
  }
  if (kind(language) == Kind::literal) {
    const std::uint32_t text = words(language)[0], read = words(language)[1];
    if (words(Language{text})[read] != character) return Language::nothing;
    return facts(language).least == 1 ? Language::empty_text
                                      : intern(Kind::literal, {text, read + 1});
  }
  const std::uint64_t key = std::uint64_t{id(language)} << 32 | character;
  if (const auto known = derivatives_.find(key); known != derivatives_.end()) return known->second;
  const Language result = derive(language, character);
  return derivatives_[key] = result;
}

// (a|b)c becomes ac|bc, so that equal states get equal terms.
Language Languages::distribute(Language head, Language tail) {
  if (head == Language::nothing || kind(head) != Kind::unite) return concat(head, tail);
  std::vector<Language> ways = parts(head);
  for (Language& way : ways) way = concat(way, tail);
  return unite(ways);
}

Language Languages::derive(Language term, char32_t character) {
  const Descent descent(*this);
  std::vector<Language> ways;
  switch (kind(term)) {
    case Kind::concat:
      for (; is_chain(term); term = part(term, 1)) {
        spend(1);
        const Language head = derivative(part(term, 0), character);
        ways.push_back(distribute(head, part(term, 1)));
        if (!accepts_empty(part(term, 0))) return ways.size() == 1 ? ways[0] : unite(ways);
      }
      ways.push_back(derivative(term, character));
      return unite(ways);
    case Kind::repeat: {
      const Language head = derivative(part(term, 0), character);
      if (head == Language::nothing) return head;
      const std::uint32_t min = words(term)[1], max = words(term)[2];
      return distribute(
          head, repeat(part(term, 0), std::max(min, 1U) - 1, max == kEndless ? max : max - 1));
    }
    case Kind::unite:
    case Kind::intersect:
      ways = parts(term);
      spend(ways.size());
      for (Language& way : ways) way = derivative(way, character);
      return kind(term) == Kind::unite ? unite(ways) : intersect(ways);
    case Kind::complement:
      return complement(derivative(part(term, 0), character));
    case Kind::multiple:
      return derive_multiple(term, character);
    case Kind::quoted:
      return derive_quoted(term, character);
    default:
      return Language::nothing;
  }
}

Language Languages::derive_multiple(Language term, char32_t character) {
  const std::uint64_t remainder = words(term)[0];
  const std::uint32_t divisor = words(term)[1], places = words(term)[2];
  const bool has_point = words(term)[3] != 0;
  if (character == '.' && !has_point) return multiple(remainder, divisor, places, true);
  if (character < '0' || character > '9') return Language::nothing;
  if (has_point && places == 0) return character == '0' ? term : Language::nothing;
  return multiple(remainder * 10 + (character - '0'), divisor, places - has_point, has_point);
}

Language Languages::derive_quoted(Language term, char32_t character) {
  const Language value = part(term, 0);
  const Spellings spellings{words(term)[1]};
  const auto after = [&](char32_t read) { return quoted(derivative(value, read), spellings); };
  if (character == '"') return accepts_empty(value) ? Language::empty_text : Language::nothing;
  if (character != '\\') return character < ' ' ? Language::nothing : after(character);
  if (spellings == Spellings::all) return concat(any_escape(), after(character));
  std::vector<Language> ways;
  for (char escaped = 0; escaped <= '\\'; ++escaped) {
    if (escaped >= ' ' && escaped != '"' && escaped != '\\') continue;
    const Language rest = after(escaped);
    if (rest != Language::nothing) ways.push_back(concat(literal(escape_of(escaped)), rest));
  }
  return unite(ways);
}

// What may follow a backslash to make one character: half a surrogate pair does not.
Language Languages::any_escape() {
  if (any_escape_ != Language::nothing) return any_escape_;
  // Each text lists the choices for one character.
  const auto spelt = [this](std::initializer_list<std::string_view> places) {
    Language text = Language::empty_text;
    for (const std::string_view choices : places) {
      CharSet set;
      for (const char choice : choices) set.add({choice, choice});
      text = concat(text, chars(set));
    }
    return text;
  };
  constexpr std::string_view kHex = "0123456789abcdefABCDEF";
  return any_escape_ = unite(
             {spelt({"\"\\/bfnrt"}), spelt({"u", "0123456789abcefABCEF", kHex, kHex, kHex}),
              spelt({"u", "dD", "01234567", kHex, kHex}),
              spelt({"u", "dD", "89abAB", kHex, kHex, "\\", "u", "dD", "cdefCDEF", kHex, kHex})});
}

bool Languages::matches(Language language, std::string_view text) {
  for (const char32_t character : decode_utf8(text)) language = derivative(language, character);
  return accepts_empty(language);
}

std::vector<char32_t> Languages::cuts(std::vector<Language> languages) {
  std::vector<char32_t> found{0};
  visits_.resize(facts_.size());
  ++visit_;
  while (!languages.empty()) {
    const Language term = languages.back();
    languages.pop_back();
    if (std::exchange(visits_[id(term)], visit_) == visit_ || facts(term).most == 0) continue;
    const std::span word = words(term);
    spend(word.size());
    const Kind how = kind(term);
    if (how == Kind::chars) {
      found.insert(found.end(), word.begin(), word.end());
    } else if (how == Kind::literal) {
      const char32_t first = words(part(term, 0))[word[1]];
      found.insert(found.end(), {first, first + 1});
    } else if (how == Kind::multiple) {
      for (char32_t cut = '.'; cut <= '9' + 1; ++cut) found.push_back(cut);
    } else if (how == Kind::unite || how == Kind::intersect) {
      for (const std::uint32_t each : word) languages.push_back(Language{each});
    } else if (how != Kind::tokens) {
      languages.push_back(part(term, 0));
      if (how == Kind::concat && accepts_empty(part(term, 0))) languages.push_back(part(term, 1));
      if (how == Kind::quoted) found.insert(found.end(), {' ', '"', '"' + 1, '\\', '\\' + 1});
    }
  }
  sort_unique(found);
  if (found.back() > kLastCharacter) found.pop_back();
  return found;
}

bool Languages::is_live(Language language) {
  if (facts(language).liveness != Liveness::unknown) {
    return facts(language).liveness == Liveness::live;
  }
  const Descent descent(*this);
  bool live = false;
  if (kind(language) == Kind::concat) {
    Language rest = language;
    while (is_chain(rest) && facts(rest).liveness == Liveness::unknown && is_live(part(rest, 0))) {
      rest = part(rest, 1);
    }
    live = is_chain(rest) ? facts(rest).liveness == Liveness::live : is_live(rest);
  } else if (kind(language) == Kind::unite) {
    live = std::ranges::any_of(parts(language), [this](Language way) { return is_live(way); });
  } else if (kind(language) == Kind::repeat || kind(language) == Kind::quoted) {
    live = is_live(part(language, 0));
  } else {
    live = find_text(language);
  }
  facts_[id(language)].liveness = live ? Liveness::live : Liveness::dead;
  return live;
}

// Each live beginning stands for a text, so it stops as soon as there are enough of those.
std::int64_t Languages::count_texts(Language language, std::int64_t limit) {
  if (limit == 0 || !is_live(language)) return 0;
  std::int64_t count = 1;
  std::queue<std::pair<Language, std::int64_t>> beginnings({{language, 1}});
  for (; !beginnings.empty() && count < limit; beginnings.pop()) {
    const auto [rest, ways] = beginnings.front();
    if (!accepts_empty(rest)) count -= ways;
    std::vector<char32_t> bounds = cuts({rest});
    bounds.push_back(kLastCharacter + 1);
    for (std::size_t i = 0; i + 1 < bounds.size(); ++i) {
      const Language next = derivative(rest, bounds[i]);
      if (!is_live(next)) continue;
      beginnings.emplace(next, ways * (bounds[i + 1] - bounds[i]));
      count += beginnings.back().second;
    }
  }
  return std::min(count, limit);
}

// Patterns that exclude each other would otherwise be tried again at every length.
bool Languages::is_live_at_some_length(Language term) {
  if (kind(term) != Kind::intersect) return true;
  std::vector<Language> patterns = parts(term);
  if (!is_lengths(patterns.back())) return true;
  patterns.pop_back();
  return is_live(intersect(patterns));
}

// A best-first search through the derivatives, which stops at the first that is known to be live.
// It keeps what it learns, so the searches for a text's next characters end almost at once.
bool Languages::find_text(Language start) {
  struct Step {
    Language language;
    std::size_t from;
  };
  std::vector<Step> steps{{start, 0}};
  std::unordered_set<Language> seen{start};
  std::priority_queue<std::pair<std::int64_t, std::size_t>> nearest({}, {{0, 0}});
  const auto distance = [this](Language term) -> std::int64_t {
    if (kind(term) != Kind::intersect) return facts(term).least;
    const auto add = [this](std::int64_t sum, std::uint32_t each) {
      return sum + facts_[each].least;
    };
    return std::accumulate(words(term).begin(), words(term).end(), std::int64_t{0}, add);
  };
  while (!nearest.empty()) {
    std::size_t index = nearest.top().second;
    nearest.pop();
    const Language from = steps[index].language;
    if (!is_live_at_some_length(from)) continue;
    for (const char32_t cut : cuts({from})) {
      const Language next = derivative(from, is_surrogate(cut) ? kAfterSurrogates : cut);
      if (facts(next).liveness == Liveness::live) {
        for (; index > 0; index = steps[index].from) {
          facts_[id(steps[index].language)].liveness = Liveness::live;
        }
        return true;
      }
      if (facts(next).liveness == Liveness::dead || !seen.insert(next).second) continue;
      nearest.emplace(-distance(next), steps.size());
      steps.push_back({next, index});
    }
  }
  for (const Step& step : steps) facts_[id(step.language)].liveness = Liveness::dead;
  return false;
}

// As the public one, where the whole text must also have `min` to `max` characters. It knows the
// shapes that free text takes, and says 0 for others.
std::uint32_t Languages::free_length(Language term, std::uint32_t min, std::uint32_t max) const {
  const bool is_unbounded = min == 0 && max == kEndless;
  const auto of_run = [&](Language way) -> std::uint32_t {
    const Language run = is_chain(way) ? part(way, 0) : way;
    const Facts& tail = facts(is_chain(way) ? part(way, 1) : Language::empty_text);
    if (kind(run) != Kind::repeat || kind(part(run, 0)) != Kind::chars || tail.has_least == 0 ||
        tail.least > max || !covers(words(part(run, 0)), plain_chars())) {
      return 0;
    }
    const std::uint32_t length = std::min(facts(run).most, max - tail.least);
    return length >= facts(run).least && length + tail.least >= min ? length : 0;
  };
  switch (kind(term)) {
    case Kind::quoted:
      return is_unbounded ? free_length(part(term, 0)) : 0;
    case Kind::complement:
      return is_unbounded && facts(part(term, 0)).most < kEndless ? kEndless : 0;
    case Kind::intersect:
      if (words(term).size() > 2 || !is_lengths(part(term, 1))) return 0;
      return free_length(part(term, 0), facts(part(term, 1)).least, facts(part(term, 1)).most);
    case Kind::unite: {
      std::uint32_t longest = 0;
      for (const std::uint32_t way : words(term))
        longest = std::max(longest, of_run(Language{way}));
      return longest;
    }
    default:
      return of_run(term);
  }
}

}  // namespace tokendraw::guide
