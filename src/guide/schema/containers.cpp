#include "guide/schema/containers.h"

#include <algorithm>

#include "guide/grammar/guide_error.h"

namespace tokendraw::guide {
namespace {

constexpr std::size_t kMaxIndentSpaces = 32;
constexpr std::size_t kMaxIndentTabs = 8;

Symbol repeated(Rule rule, std::int64_t min, std::int64_t max) {
  if (min > kMaxCount) throw GuideError("a minimum above 1000000 cannot be enforced");
  return {rule, std::max<std::int64_t>(min, 0), max == kUnbounded ? max : std::min(max, kMaxCount)};
}

std::int64_t less(std::int64_t count, std::int64_t used) {
  return count == kUnbounded ? count : count - used;
}

}  // namespace

Containers::Containers(GrammarRules& rules)
    : rules_(rules), space_(rules.add()), layout_(rules.add()) {
  const Rule next = rules_.add();
  for (const char* start : {R"(["{}\[\]0-9\-])", R"("true")", R"("false")", R"("null")"}) {
    rules_.allow(next, {std::string(start)});
  }
  for (const Rule rule : {space_, layout_}) {
    rules_.allow(rule, {});
    rules_.allow(rule, {terminal(" ")});
    rules_.set_lookahead(rule, next);
  }
  for (std::size_t count = 0; count <= kMaxIndentSpaces; ++count) {
    rules_.allow(layout_, {terminal("\n" + std::string(count, ' '))});
  }
  for (std::size_t count = 1; count <= kMaxIndentTabs; ++count) {
    rules_.allow(layout_, {terminal("\n" + std::string(count, '\t'))});
  }
}

Symbol Containers::literal(const Json& value) {
  if (!value.is_structured() || value.empty()) return terminal(value.dump());
  std::vector<Symbol> sequence;
  for (const auto& [key, part] : value.items()) {
    sequence.emplace_back(terminal(!sequence.empty() ? "," : value.is_array() ? "[" : "{"));
    sequence.emplace_back(layout_);
    if (value.is_object())
      sequence.insert(sequence.end(), {terminal(Json(key).dump() + ":"), space_});
    sequence.push_back(literal(part));
  }
  sequence.insert(sequence.end(), {layout_, terminal(value.is_array() ? "]" : "}")});
  const Rule rule = rules_.add();
  rules_.allow(rule, std::move(sequence));
  return rule;
}

Rule Containers::member(const Symbol& key, Rule value) {
  const Rule rule = rules_.add();
  rules_.allow(rule, {key, terminal(":"), space_, value});
  return rule;
}

Rule Containers::after_comma(Rule element) {
  const Rule rule = rules_.add();
  rules_.allow(rule, {terminal(","), layout_, element});
  return rule;
}

Rule Containers::array(const std::vector<Rule>& first, Rule other, CountRange count) {
  const Rule rule = rules_.add();
  if (count.min == 0) rules_.allow(rule, {terminal("[]")});
  if (count.max == 0) return rule;

  // From the back: `rest` is what may follow the first `written` items.
  std::int64_t written = std::clamp<std::int64_t>(std::ssize(first), 1, count.max);
  Symbol rest = repeated(after_comma(other), count.min - written, less(count.max, written));
  while (--written > 0) {
    const Rule more = rules_.add();
    if (written >= count.min) rules_.allow(more, {});
    rules_.allow(more, {after_comma(first[written]), rest});
    rest = more;
  }
  rules_.allow(rule, {terminal("["), layout_, first.empty() ? other : first[0], rest, layout_,
                      terminal("]")});
  return rule;
}

Rule Containers::subset(const std::vector<Json>& items, CountRange count) {
  std::vector<Member> members;
  for (const Json& item : items) {
    members.push_back({rules_.add(), false});
    rules_.allow(members.back().rule, {literal(item)});
  }
  return selection("[", "]", members, std::nullopt, count);
}

Rule Containers::object(const std::vector<Member>& named, std::optional<Rule> unnamed,
                        CountRange count) {
  if (unnamed && count.min > std::ssize(named) + 1) {
    throw GuideError("cannot be enforced when it takes several keys that the schema does not name");
  }
  return selection("{", "}", named, unnamed, count);
}

Rule Containers::selection(const char* open, const char* close, const std::vector<Member>& named,
                           std::optional<Rule> unnamed, CountRange count) {
  const auto size = std::ssize(named);
  if (!unnamed && count.max >= size) count.max = kUnbounded;
  // Counts beyond this one make no difference.
  const std::int64_t top = count.max == kUnbounded ? count.min : count.max;
  const std::int64_t last_required =
      std::find_if(named.rbegin(), named.rend(), [](const Member& m) { return m.required; })
          .base() -
      named.begin();

  // By how many members were written before place i: `starts` is one more member and all after it,
  // `rests` is any further members with their commas.
  std::vector<Rule> starts;
  std::vector<Rule> rests;
  for (std::int64_t i = size; i >= 0; --i) {
    std::vector<Rule> new_starts;
    std::vector<Rule> new_rests;
    for (std::int64_t written = 0; written <= std::min(i, top); ++written) {
      const Rule start = new_starts.emplace_back(rules_.add());
      const Rule rest = new_rests.emplace_back(rules_.add());
      if (i >= last_required && written >= count.min) rules_.allow(rest, {});
      if (written == count.max) continue;
      rules_.allow(rest, {terminal(","), layout_, start});
      if (i < size) {
        rules_.allow(start, {named[i].rule, rests[std::min(written + 1, top)]});
        if (!named[i].required) rules_.allow(start, {starts[written]});
      } else if (unnamed && written + 1 >= count.min) {
        // Unnamed keys may repeat, so together they count once towards the minimum.
        rules_.allow(start,
                     {*unnamed, repeated(after_comma(*unnamed), 0, less(count.max, written + 1))});
      }
    }
    starts = std::move(new_starts);
    rests = std::move(new_rests);
  }
  const Rule rule = rules_.add();
  if (last_required == 0 && count.min == 0)
    rules_.allow(rule, {terminal(std::string(open) + close)});
  rules_.allow(rule, {terminal(open), layout_, starts[0], layout_, terminal(close)});
  return rule;
}

}  // namespace tokendraw::guide
