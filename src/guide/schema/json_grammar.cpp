#include "guide/schema/json_grammar.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "guide/grammar/guide_error.h"
#include "guide/grammar/rule_writer.h"
#include "guide/schema/containers.h"
#include "guide/schema/numbers.h"
#include "guide/schema/solver.h"

namespace tokendraw::guide {
namespace {

class JsonGrammar {
 public:
  JsonGrammar(const Json& schema, const std::string& path)
      : root_{{&schema}}, document_(schema, path) {}

  std::string to_ebnf() {
    const Rule root = value(root_);
    for (; !unwritten_.empty(); unwritten_.pop_front()) {
      const auto& [conditions, rule] = *unwritten_.front();
      for (const Shape& shape : solver_.solve(conditions)) write(shape, rule);
    }
    if (!rules_.productive()[root.id]) throw_unsatisfiable();
    return rules_.to_ebnf(root);
  }

 private:
  // The rule's body is written later, which lets a schema refer to itself.
  Rule value(const Conditions& conditions) {
    const auto [entry, is_new] = values_.try_emplace(conditions);
    if (is_new) {
      entry->second = rules_.add();
      unwritten_.push_back(&*entry);
    }
    return entry->second;
  }

  // Runs `work`, and blames a GuideError on the first of these keywords that the shape has, or
  // else on a negation.
  template <class Work>
  Rule blaming_any(const Shape& shape, std::initializer_list<const char*> keywords, Work work) {
    for (const char* keyword : keywords) {
      for (const auto& [name, schema] : shape.suspects) {
        if (name == keyword) return blaming(name, document_.path(*schema), work);
      }
    }
    for (const auto& [name, schema] : shape.suspects) {
      if (is_negation(name)) return blaming(name, document_.path(*schema), work);
    }
    return work();
  }

  void write(const Shape& shape, Rule rule) {
    if (const auto values = listed_values(shape)) {
      for (const Json& option : *values) rules_.allow(rule, {containers_.literal(option)});
      return;
    }
    for (const Json& word : {Json(nullptr), Json(false), Json(true)}) {
      if (solver_.admits(shape, word)) rules_.allow(rule, {containers_.literal(word)});
    }
    const auto allow = [&](Types types, std::initializer_list<const char*> keywords, auto work) {
      if ((shape.types & types) != 0) rules_.allow(rule, {blaming_any(shape, keywords, work)});
    };
    allow(kNumber, {"multipleOf"},
          [&] { return writer_.text(number_language(languages_, shape)); });
    allow(kString, {"pattern", "format", "minLength", "maxLength"},
          [&] { return writer_.json_string(text_of(shape), shape.length.min, shape.length.max); });
    allow(kArray, {"uniqueItems", "minItems"}, [&] { return array(shape); });
    allow(kObject, {"minProperties", "maxProperties", "patternProperties", "propertyNames"},
          [&] { return object(shape); });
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

  // The strings of a shape, whatever their length.
  Language text_of(const Shape& shape) {
    const auto any_of = [&](const std::vector<const Json*>& values) {
      std::vector<Language> texts;
      for (const Json* text : values) {
        if (text->is_string()) texts.push_back(languages_.literal(read_string(*text)));
      }
      return languages_.unite(texts);
    };
    if ((shape.types & kString) == 0) return Language::nothing;
    return languages_.intersect({shape.text, languages_.complement(any_of(shape.excluded)),
                                 shape.values ? any_of(*shape.values) : Language::anything});
  }

  Rule array(const Shape& shape) {
    if (shape.unique && shape.items.max > 1)
      return containers_.subset(distinct_items(shape), shape.items);
    std::vector<Rule> first;
    first.reserve(shape.first_items.size());
    for (const Conditions& conditions : shape.first_items) first.push_back(value(conditions));
    return containers_.array(first, value(shape.other_items), shape.items);
  }

  std::vector<Json> distinct_items(const Shape& shape) {
    std::vector<Json> items;
    for (const Shape& option : solver_.solve(shape.other_items)) {
      const auto values = listed_values(option);
      if (!values || !shape.first_items.empty()) {
        throw GuideError("can be enforced only for items from an enum, or with maxItems 1");
      }
      for (const Json& item : *values) {
        const auto is_item = [&](const Json& other) { return same_value(item, other); };
        if (std::ranges::none_of(items, is_item)) items.push_back(item);
      }
    }
    return items;
  }

  Rule object(const Shape& shape) {
    std::vector<Member> named;
    for (const Property& property : shape.properties) {
      if (property.absent) continue;
      const Rule content = value(solver_.member_conditions(shape, property.name));
      named.push_back(
          {containers_.member(containers_.literal(property.name), content), property.required});
    }
    return containers_.object(named, unnamed_member(shape), shape.members);
  }

  // Telling a key from each name takes a costly state for each of their prefixes. With many names,
  // this therefore holds every key that begins with the same few characters as one of them.
  Language named_keys(const Shape& shape) {
    constexpr std::size_t kMaxPrefixes = 64;
    std::vector<std::u32string> names;
    names.reserve(shape.properties.size());
    for (const Property& property : shape.properties) names.push_back(decode_utf8(property.name));
    std::set<std::u32string> prefixes;
    std::size_t depth = 0;
    while (prefixes.size() <= kMaxPrefixes && ++depth <= kMaxPrefixes) {
      for (const std::u32string& name : names) prefixes.insert(name.substr(0, depth));
    }
    std::vector<Language> keys;
    for (const std::u32string& name : names) {
      Language key = name.size() > depth ? Language::anything : Language::empty_text;
      for (std::size_t i = std::min(depth, name.size()); i > 0; --i) {
        key = languages_.concat(languages_.chars(CharSet::of(name[i - 1])), key);
      }
      keys.push_back(key);
    }
    return languages_.unite(keys);
  }

  // The keys that the shape allows and does not name.
  Language unnamed_keys(const Shape& shape) {
    std::vector<Language> limits{languages_.complement(named_keys(shape))};
    for (const Json* rule : shape.key_rules) {
      const Json* schema = member(*rule, "propertyNames");
      if (!schema) continue;
      std::vector<Language> options;
      for (const Shape& option : solver_.solve({{schema}})) {
        options.push_back(languages_.intersect(
            {text_of(option), languages_.lengths(option.length.min, option.length.max)}));
      }
      limits.push_back(languages_.unite(options));
    }
    return languages_.intersect(limits);
  }

  // Keys fall into those of exactly one pattern, and those of none. A schema that lists its keys
  // gets the latter only if it asks for them: a model would fill them with anything.
  std::optional<Rule> unnamed_member(const Shape& shape) {
    std::set<std::optional<std::string>> classes;
    bool lists_keys = false;
    for (const Json* rule : shape.key_rules) {
      const Json* patterns = member(*rule, "patternProperties");
      if (patterns) {
        for (const auto& entry : patterns->items()) classes.emplace(entry.key());
      }
      lists_keys = lists_keys || patterns || member(*rule, "properties");
      if (Solver::other_members(*rule)) classes.emplace();
    }
    if (!lists_keys || shape.members.min > std::ssize(shape.properties)) classes.emplace();

    std::optional<Rule> result;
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
      if (!result) result = rules_.add();
      const Rule key = writer_.json_string(languages_.intersect(limits));
      rules_.allow(*result, {containers_.member(key, value(conditions))});
    }
    return result;
  }

  // Follows required properties down to the schema that has no value.
  [[noreturn]] void throw_unsatisfiable() {
    const std::vector<bool> productive = rules_.productive();
    Conditions culprit = root_;
    std::set<Conditions> seen;
    while (seen.insert(culprit).second && solver_.solve(culprit).size() == 1) {
      const Shape& shape = solver_.solve(culprit)[0];
      for (const Property& property : shape.properties) {
        const Conditions conditions = solver_.member_conditions(shape, property.name);
        const auto rule = values_.find(conditions);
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
  Languages languages_;
  GrammarRules rules_;
  Solver solver_{document_, languages_};
  RuleWriter writer_{languages_, rules_};
  Containers containers_{rules_};
  std::map<Conditions, Rule> values_;
  std::deque<const std::pair<const Conditions, Rule>*> unwritten_;
};

}  // namespace

std::string schema_to_ebnf(const Json& schema, const std::string& path) {
  return JsonGrammar(schema, path).to_ebnf();
}

}  // namespace tokendraw::guide
