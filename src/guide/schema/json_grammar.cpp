#include "guide/schema/json_grammar.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <deque>
#include <set>

#include "guide/grammar/guide_error.h"
#include "guide/schema/argument_tags.h"
#include "guide/schema/containers.h"
#include "guide/schema/numbers.h"
#include "guide/schema/solver.h"
#include "text/ascii.h"

namespace tokendraw::guide {
namespace {

class JsonGrammar {
 public:
  JsonGrammar(GrammarRules& rules, const Json& schema, const std::string& path,
              const JsonStyle& style)
      : root_{{&schema}}, document_(schema, path), style_(style), rules_(rules) {}

  Rule add() {
    const Rule root = style_.is_object ? root_object() : value(root_, Spellings::all);
    for (; !unwritten_.empty(); unwritten_.pop_front()) {
      const auto& [key, rule] = *unwritten_.front();
      for (const Shape& shape : solver_.solve(key.first)) write(shape, key.second, rule);
    }
    if (!rules_.productive()[root.id]) throw_unsatisfiable();
    return root;
  }

 private:
  using Values = std::map<std::pair<Conditions, Spellings>, Rule>;

  // The rule's body is written later, which lets a schema refer to itself.
  Rule value(const Conditions& conditions, Spellings spellings) {
    const auto [entry, is_new] = values_.try_emplace({conditions, spellings});
    if (is_new) {
      entry->second = rules_.add();
      unwritten_.push_back(&*entry);
    }
    return entry->second;
  }

  Rule root_object() {
    const Rule rule = rules_.add();
    for (Shape shape : solver_.solve(root_)) {
      shape.types &= kObject;
      if (style_.tags == nullptr) {
        write(shape, Spellings::all, rule);
      } else if (shape.types != 0) {
        rules_.allow(rule, {tagged_object(shape)});
      }
    }
    return rule;
  }

  // Runs `work`, and blames a GuideError on the first of these keywords that the shape has, or
  // else on a negation.
  template <class Work>
  void blaming_any(const Shape& shape, std::initializer_list<const char*> keywords, Work work) {
    for (const char* keyword : keywords) {
      for (const auto& [name, schema] : shape.suspects) {
        if (name == keyword) return document_.blaming(name, *schema, work);
      }
    }
    for (const auto& [name, schema] : shape.suspects) {
      if (is_negation(name)) return document_.blaming(name, *schema, work);
    }
    work();
  }

  void write(const Shape& shape, Spellings spellings, Rule rule) {
    if (const auto values = listed_values(shape)) {
      for (const Json& option : *values)
        rules_.allow(rule, {containers_.literal(option, spellings)});
      return;
    }
    for (const Json& word : {Json(nullptr), Json(false), Json(true)}) {
      if (solver_.admits(shape, word)) rules_.allow(rule, {containers_.literal(word)});
    }
    const auto allow = [&](Types types, std::initializer_list<const char*> keywords, auto work) {
      if ((shape.types & types) == 0) return;
      blaming_any(shape, keywords, [&] { rules_.allow(rule, {work()}); });
    };
    allow(kNumber, {"multipleOf"}, [&] { return number_language(languages_, shape, spellings); });
    allow(kString, {"pattern", "format", "minLength", "maxLength"},
          [&] { return containers_.string(text_of(shape), spellings); });
    allow(kArray, {"minItems", "uniqueItems"}, [&] { return array(shape, spellings); });
    allow(kObject, {"minProperties", "maxProperties", "patternProperties", "propertyNames"},
          [&] { return object(shape, spellings); });
  }

  std::optional<std::vector<Json>> listed_values(const Shape& shape) {
    if (!shape.values) return std::nullopt;
    std::vector<Json> values;
    for (const Json* option : *shape.values) {
      if (option->is_number_float() && std::abs(option->get<double>()) >= 0x1p63) {
        throw GuideError("the number at " + document_.path(*option) +
                         " is too large to write exactly");
      }
      if (solver_.admits(shape, *option)) values.push_back(*option);
    }
    return values;
  }

  Language text_of(const Shape& shape) {
    const auto any_of = [&](const std::vector<const Json*>& values) {
      std::vector<Language> texts;
      for (const Json* text : values) {
        if (text->is_string()) texts.push_back(languages_.literal(read_string(*text)));
      }
      return languages_.unite(texts);
    };
    if ((shape.types & kString) == 0) return Language::nothing;
    check_minimum(shape.length.min);
    return languages_.intersect({shape.text, languages_.complement(any_of(shape.excluded)),
                                 languages_.lengths(shape.length.min, shape.length.max),
                                 shape.values ? any_of(*shape.values) : Language::anything});
  }

  Rule array(const Shape& shape, Spellings spellings) {
    const bool is_unique = shape.unique && shape.items.max > 1;
    if (is_unique && !style_.quote.empty()) {
      blaming_any(shape, {"uniqueItems"},
                  [] { throw GuideError("cannot be enforced where arguments are not JSON"); });
    }
    if (is_unique && !has_enough_values(shape)) return rules_.add();
    if (is_unique) spellings = Spellings::one;
    std::vector<Rule> first;
    first.reserve(shape.first_items.size());
    for (const Conditions& item : shape.first_items) first.push_back(value(item, spellings));
    return containers_.array(first, value(shape.other_items, spellings), shape.items, is_unique);
  }

  // Whether each item that must come can differ from all before it, whatever those are.
  bool has_enough_values(const Shape& array) {
    const std::int64_t firsts = std::min(std::ssize(array.first_items), array.items.min);
    for (std::int64_t i = 1; i < firsts; ++i) {
      if (count_values(array.first_items[i], i + 1) <= i) return false;
    }
    const std::int64_t count = std::min(array.items.min, kMaxCount);
    return count <= std::max<std::int64_t>(firsts, 1) ||
           count_values(array.other_items, count) == count;
  }

  // Up to `limit`. It is exact for scalars, and for arrays and objects may be too high.
  std::int64_t count_values(const Conditions& conditions, std::int64_t limit, int depth = 0) {
    constexpr int kMaxDepth = 4;
    if (depth > kMaxDepth) return limit;
    std::int64_t count = 0;
    std::vector<Language> texts;
    for (const Shape& shape : solver_.solve(conditions)) {
      const auto values = listed_values(shape);
      const auto has = [&](Types types) { return !values && (shape.types & types) != 0; };
      if (has(kArray)) count += count_arrays(shape, limit, depth + 1);
      if (has(kObject)) count += count_objects(shape, limit, depth + 1);
      for (const Json& option : values.value_or(std::vector<Json>{nullptr, false, true})) {
        if (solver_.admits(shape, option)) texts.push_back(languages_.literal(option.dump()));
      }
      if (has(kString)) texts.push_back(containers_.string(text_of(shape), Spellings::one));
      if (has(kNumber)) texts.push_back(shortest_numbers(languages_, shape));
    }
    return std::min(limit, count + languages_.count_texts(languages_.unite(texts), limit));
  }

  std::int64_t count_arrays(const Shape& shape, std::int64_t limit, int depth) {
    const std::int64_t others = count_values(shape.other_items, limit, depth);
    std::int64_t count = 0;
    for (std::int64_t length = 0, ways = 1; ways > 0 && length <= shape.items.max && count < limit;
         ++length) {
      if (length >= std::min(shape.items.min, kMaxCount)) count += ways;
      const bool is_first = length < std::ssize(shape.first_items);
      const std::int64_t items = is_first ? count_values(shape.first_items[length], limit, depth)
                                 : shape.unique && others < limit
                                     ? others - (length - std::ssize(shape.first_items))
                                     : others;
      ways = std::min(limit, ways * items);
    }
    return count;
  }

  std::int64_t count_objects(const Shape& shape, std::int64_t limit, int depth) {
    if (shape.members.max == 0) return 1;
    const auto no_member = [this](Language, const Conditions&) { return rules_.add(); };
    if (unnamed_members(shape, no_member)) return limit;
    std::int64_t count = 1;
    for (const Property& property : written_properties(shape)) {
      if (count == limit) break;
      const Conditions conditions = solver_.member_conditions(shape, property.name);
      count =
          std::min(limit, count * (count_values(conditions, limit, depth) + !property.required));
    }
    return count;
  }

  // Those that may be there, in the order in which they come.
  std::vector<std::reference_wrapper<const Property>> written_properties(const Shape& shape) const {
    std::vector<std::reference_wrapper<const Property>> written;
    for (const Property& property : shape.properties) {
      if (!property.absent) written.emplace_back(property);
    }
    const auto sort_key = [](const Property& property) { return lower_case(property.name); };
    if (style_.sorts_keys) std::ranges::stable_sort(written, {}, sort_key);
    return written;
  }

  Rule object(const Shape& shape, Spellings spellings) {
    std::vector<Member> named;
    for (const Property& property : written_properties(shape)) {
      const Rule content = value(solver_.member_conditions(shape, property.name), spellings);
      named.push_back(
          {containers_.member(containers_.key(property.name), content), property.required});
    }
    const auto unnamed = unnamed_members(shape, [&](Language keys, const Conditions& conditions) {
      return containers_.member(containers_.key(keys), value(conditions, spellings));
    });
    return containers_.object(named, unnamed, shape.members);
  }

  Rule tagged_object(const Shape& shape) {
    if (shape.values) throw GuideError("tagged arguments cannot be held to an enum as a whole");
    ArgumentTags tags(rules_, *style_.tags);
    std::vector<Member> named;
    for (const Property& property : written_properties(shape)) {
      named.push_back({tagged_member(tags, languages_.literal(property.name), &property.name,
                                     solver_.member_conditions(shape, property.name)),
                       property.required});
    }
    const auto unnamed = unnamed_members(shape, [&](Language keys, const Conditions& conditions) {
      return tagged_member(tags, keys, nullptr, conditions);
    });
    return containers_.run(named, unnamed, shape.members);
  }

  Rule tagged_member(ArgumentTags& tags, Language keys, const std::string* name,
                     const Conditions& conditions) {
    const Types types = tags.types_of(name);
    const Rule json = rules_.add();
    std::vector<Language> strings;
    for (Shape shape : solver_.solve(conditions)) {
      blaming_any(shape, {"pattern", "format", "minLength", "maxLength"},
                  [&] { strings.push_back(text_of(shape)); });
      shape.types &= types & ~kString;
      write(shape, Spellings::all, json);
      for (const Json& word : {Json(nullptr), Json(false), Json(true)}) {
        if (solver_.admits(shape, word) && (!shape.values || has_value(*shape.values, word))) {
          rules_.allow(json, {tags.other_spelling(word)});
        }
      }
    }
    return tags.member(tags.writable_keys(keys, name), types, languages_.unite(strings), json);
  }

  // The keys that the shape allows and does not name.
  Language unnamed_keys(const Shape& shape) {
    std::vector<Language> names;
    names.reserve(shape.properties.size());
    for (const Property& property : shape.properties)
      names.push_back(languages_.literal(property.name));
    std::vector<Language> limits{languages_.complement(languages_.unite(names))};
    for (const Json* rule : shape.key_rules) {
      const Json* schema = member(*rule, "propertyNames");
      if (!schema) continue;
      std::vector<Language> options;
      for (const Shape& option : solver_.solve({{schema}})) options.push_back(text_of(option));
      limits.push_back(languages_.unite(options));
    }
    return languages_.intersect(limits);
  }

  // Keys fall into those of exactly one pattern, and those of none. A schema that lists its keys
  // gets the latter only if it asks for them: a model would fill them with anything.
  template <class WriteMember>
  std::optional<UnnamedMembers> unnamed_members(const Shape& shape, WriteMember write_member) {
    std::set<std::optional<std::string>> classes;
    bool lists_keys = false;
    for (const Json* rule : shape.key_rules) {
      const Json* patterns = member(*rule, "patternProperties");
      if (patterns) {
        for (const auto& entry : patterns->items()) classes.emplace(entry.key());
      }
      for (const Json* list : {patterns, member(*rule, "properties")}) {
        lists_keys = lists_keys || (list && !list->empty());
      }
      if (Solver::other_members(*rule)) classes.emplace();
    }
    if (!lists_keys || shape.members.min > std::ssize(shape.properties)) classes.emplace();

    const Rule members = rules_.add();
    std::vector<Language> keys;
    for (const auto& pattern : classes) {
      Conditions conditions;
      for (const Json* rule : shape.key_rules) {
        const Json* patterns = member(*rule, "patternProperties");
        const Json* own = pattern && patterns ? member(*patterns, *pattern) : nullptr;
        if (const Json* schema = own ? own : Solver::other_members(*rule)) {
          add_condition(conditions, {schema});
        }
      }
      if (solver_.solve(conditions).empty()) continue;
      std::vector<Language> limits{unnamed_keys(shape)};
      for (const auto& other : classes) {
        if (!other) continue;
        limits.push_back(other == pattern ? solver_.pattern(*other, Interpretation::narrow)
                                          : languages_.complement(
                                                solver_.pattern(*other, Interpretation::wide)));
      }
      keys.push_back(languages_.intersect(limits));
      rules_.allow(members, {write_member(keys.back(), conditions)});
    }
    if (keys.empty()) return std::nullopt;
    check_minimum(shape.members.min);
    return UnnamedMembers{members,
                          languages_.count_texts(languages_.unite(keys), shape.members.min)};
  }

  // Follows required properties down to the schema that has no value.
  [[noreturn]] void throw_unsatisfiable() {
    const std::vector<bool>& productive = rules_.productive();
    Conditions culprit = root_;
    std::set<Conditions> seen;
    while (seen.insert(culprit).second && solver_.solve(culprit).size() == 1) {
      const Shape& shape = solver_.solve(culprit)[0];
      for (const Property& property : shape.properties) {
        const Conditions conditions = solver_.member_conditions(shape, property.name);
        const auto rule = values_.find({conditions, Spellings::all});
        if (!property.required || rule == values_.end() || productive[rule->second.id]) continue;
        if (*conditions[0].schema == false) {
          throw GuideError("required", document_.path(*culprit[0].schema),
                           "\"" + property.name + "\" is required and not allowed");
        }
        culprit = conditions;
        break;
      }
    }
    if (const auto end = solver_.dead_end(culprit)) {
      throw GuideError(end->name, document_.path(*end->schema),
                       "no value can be generated that satisfies it with the keywords around it");
    }
    throw GuideError("no value can be generated that satisfies the schema at " +
                     document_.path(*culprit[0].schema));
  }

  const Conditions root_;
  const Document document_;
  const JsonStyle& style_;
  GrammarRules& rules_;
  Languages& languages_ = rules_.languages();
  Solver solver_{document_, languages_};
  Containers containers_{rules_, style_};
  Values values_;
  std::deque<const Values::value_type*> unwritten_;
};

}  // namespace

Rule add_schema(GrammarRules& rules, const Json& schema, const std::string& path,
                const JsonStyle& style) {
  return JsonGrammar(rules, schema, path, style).add();
}

}  // namespace tokendraw::guide
