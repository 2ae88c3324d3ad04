#include "guide/schema/containers.h"

#include <algorithm>

namespace tokendraw::guide {
namespace {

constexpr std::int64_t kMaxIndentSpaces = 32;
constexpr std::int64_t kMaxIndentTabs = 8;

std::int64_t less(std::int64_t count, std::int64_t used) {
  return count == kUnbounded ? count : count - used;
}

// Only JSON's own keys can be made to differ.
std::optional<UnnamedMembers> counted_once(std::optional<UnnamedMembers> unnamed) {
  if (unnamed) unnamed->key_count = std::min<std::int64_t>(unnamed->key_count, 1);
  return unnamed;
}

}  // namespace

Containers::Containers(GrammarRules& rules, const JsonStyle& style) : rules_(rules), style_(style) {
  if (style.spacing) {
    layout_ = Language::empty_text;
    colon_ = text(":" + *style.spacing);
    comma_ = text("," + *style.spacing);
    return;
  }
  Languages& languages = rules.languages();
  const Language space = languages.repeat(text(" "), 0, 1);
  const Language indent = languages.unite({languages.repeat(text(" "), 0, kMaxIndentSpaces),
                                           languages.repeat(text("\t"), 0, kMaxIndentTabs)});
  layout_ = languages.unite({space, languages.concat(text("\n"), indent)});
  colon_ = languages.concat(text(":"), space);
  comma_ = languages.concat(text(","), layout_);
}

Language Containers::string(Language value, Spellings spellings) {
  Languages& languages = rules_.languages();
  if (style_.quote.empty()) return languages.concat(text("\""), languages.quoted(value, spellings));
  const Language inner = languages.intersect({value, languages.free_of(text(style_.quote))});
  return languages.concat(text(style_.quote), languages.concat(inner, text(style_.quote)));
}

// A key without quotes ends at its colon, and cannot be taken for the end of its object.
Language Containers::key(Language names) {
  if (style_.quote.empty()) return string(names, Spellings::one);
  Languages& languages = rules_.languages();
  const Language character = languages.chars(~CharSet{{':', ':'}, {'}', '}'}});
  return languages.intersect({names, languages.repeat(character, 1, kUnbounded)});
}

Language Containers::key(const std::string& name) {
  return style_.quote.empty() ? text(Json(name).dump()) : key(text(name));
}

Symbol Containers::literal(const Json& value, Spellings spellings) {
  if (value.is_number() && spellings == Spellings::one) {
    return text((value < 0 ? "-" : "") + read_bound(value, false).digits);
  }
  if (!style_.quote.empty()) {
    if (value.is_string()) return string(text(read_string(value)), Spellings::one);
    if (value.is_null()) return rules_.languages().unite({text("null"), text("None")});
  }
  if (!value.is_structured() || value.empty()) return text(value.dump());
  std::vector<Symbol> content;
  for (const auto& [name, part] : value.items()) {
    if (!content.empty()) content.emplace_back(comma_);
    if (value.is_object()) content.insert(content.end(), {key(name), colon_});
    content.push_back(literal(part, spellings));
  }
  return bracketed(value.is_array() ? "[]" : "{}", std::move(content), false, false);
}

Rule Containers::member(const Symbol& key, Rule value) { return rules_.add({key, colon_, value}); }

Rule Containers::after_comma(Rule element) { return rules_.add({comma_, element}); }

Rule Containers::bracketed(const char* brackets, std::vector<Symbol> content, bool may_be_empty,
                           bool is_distinct) {
  content.insert(content.begin(), {text({brackets, 1}), layout_});
  if (is_distinct) content.emplace(content.begin() + 1, Symbol::Kind::distinct);
  content.emplace_back(rules_.languages().concat(layout_, text(brackets + 1)));
  const Rule rule = rules_.add(content);
  if (may_be_empty) rules_.allow(rule, {text(brackets)});
  return rule;
}

Rule Containers::array(const std::vector<Rule>& first, Rule other, CountRange count,
                       bool is_unique) {
  if (count.min > count.max) return rules_.add();
  if (count.max == 0) return rules_.add({text("[]")});

  // From the back: `rest` is what may follow the first `written` items.
  std::int64_t written = std::clamp<std::int64_t>(std::ssize(first), 1, count.max);
  Symbol rest(after_comma(other), count.min - written, less(count.max, written));
  while (--written > 0) {
    rest = {rules_.add({after_comma(first[written]), rest}), written < count.min, 1};
  }
  return bracketed("[]", {first.empty() ? other : first[0], rest}, count.min == 0, is_unique);
}

Rule Containers::object(const std::vector<Member>& named, std::optional<UnnamedMembers> unnamed,
                        CountRange count) {
  if (!style_.quote.empty()) unnamed = counted_once(unnamed);
  const Symbol some = members(named, unnamed, count, comma_);
  // A key that comes twice counts once, which only a minimum above 1 can tell.
  return bracketed("{}", {Rule{some.id}}, some.min == 0,
                   style_.quote.empty() && unnamed && count.min > 1);
}

Rule Containers::run(const std::vector<Member>& named, std::optional<UnnamedMembers> unnamed,
                     CountRange count) {
  return rules_.add({members(named, counted_once(unnamed), count, Language::empty_text)});
}

// A rule for one member or more, which is optional if there may be none.
Symbol Containers::members(const std::vector<Member>& named, std::optional<UnnamedMembers> unnamed,
                           CountRange count, Language comma) {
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
  std::vector<Symbol> rests;
  for (std::int64_t i = size; i >= 0; --i) {
    std::vector<Rule> new_starts;
    std::vector<Symbol> new_rests;
    for (std::int64_t written = 0; written <= std::min(i, top); ++written) {
      const Rule start = new_starts.emplace_back(rules_.add());
      new_rests.emplace_back(rules_.add({comma, start}), i < last_required || written < count.min,
                             1);
      if (written == count.max) continue;
      if (i < size) {
        rules_.allow(start, {named[i].rule, rests[std::min(written + 1, top)]});
        if (!named[i].required) rules_.allow(start, {starts[written]});
      } else if (unnamed && written + unnamed->key_count >= count.min) {
        const Symbol more(rules_.add({comma, unnamed->rule}), count.min - written - 1,
                          less(count.max, written + 1));
        rules_.allow(start, {unnamed->rule, more});
      }
    }
    starts = std::move(new_starts);
    rests = std::move(new_rests);
  }
  return {starts[0], last_required > 0 || count.min > 0, 1};
}

}  // namespace tokendraw::guide
