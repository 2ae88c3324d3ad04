#include "guide/schema/argument_tags.h"

#include "guide/grammar/guide_error.h"
#include "guide/grammar/regex.h"
#include "guide/schema/containers.h"

namespace tokendraw::guide {
namespace {

const Json& tag_field(const Json& tags, const char* key) {
  const Json* value = member(tags, key);
  if (value == nullptr) throw GuideError(std::string(key) + " is missing");
  return *value;
}

std::string tag_text(const Json& tags, const char* key) {
  const std::string& text = read_string(tag_field(tags, key));
  if (text.empty()) throw GuideError(std::string(key) + " must not be empty");
  return text;
}

}  // namespace

ArgumentTags::ArgumentTags(GrammarRules& rules, const Json& tags)
    : rules_(rules),
      languages_(rules.languages()),
      before_key_(tag_text(tags, "before_key")),
      before_string_(tag_text(tags, "before_string")),
      before_json_(tag_text(tags, "before_json")),
      after_value_(tag_text(tags, "after_value")),
      python_words_(tag_field(tags, "python_words") == true),
      other_types_(read_types(tag_field(tags, "other_types"))) {
  for (const auto& [key, names] : read_object(tag_field(tags, "types"))) {
    types_[key] = read_types(names);
  }
  const char32_t delimiter = decode_utf8(before_string_)[0];
  // The reader looks at one byte, which characters outside ASCII may share.
  const CharSet barred = delimiter < 0x80 ? CharSet::of(delimiter) : ~CharSet{{0, 0x7F}};
  any_key_ = languages_.repeat(languages_.chars(~barred), 0, kUnbounded);

  constexpr const char* kSpace = " \t\r\n";
  std::string end = after_value_.substr(0, after_value_.find_last_not_of(kSpace) + 1);
  end.erase(0, end.find_first_not_of(kSpace));
  any_text_ = languages_.free_of(languages_.literal(end));
}

Types ArgumentTags::types_of(const std::string* name) const {
  const auto found = name != nullptr ? types_.find(*name) : types_.end();
  return found != types_.end() ? found->second : other_types_;
}

Language ArgumentTags::writable_keys(Language keys, const std::string* name) {
  if (name != nullptr) return languages_.matches(any_key_, *name) ? keys : Language::nothing;
  std::vector<Language> named;
  named.reserve(types_.size());
  for (const auto& entry : types_) named.push_back(languages_.literal(entry.first));
  return languages_.intersect({keys, any_key_, languages_.complement(languages_.unite(named))});
}

Rule ArgumentTags::member(Language keys, Types types, Language strings, Rule json) {
  const Language start = languages_.concat(languages_.literal(before_key_), keys);
  const Language end = languages_.literal(after_value_);
  const Rule value = rules_.add({languages_.literal(before_json_), json, end});
  if ((types & kString) != 0) {
    const Language barred = before_string_ == before_json_ ? lookalikes(types) : Language::nothing;
    const Language text = languages_.intersect({strings, any_text_, languages_.complement(barred)});
    rules_.allow(value, {languages_.literal(before_string_), text, end});
  }
  return rules_.add({start, value});
}

Language ArgumentTags::other_spelling(const Json& word) {
  if (!python_words_) return Language::nothing;
  return languages_.literal(word.is_null() ? "None" : word == true ? "True" : "False");
}

// The texts that a reader would take for JSON of one of these types.
Language ArgumentTags::lookalikes(Types types) {
  std::vector<Language> texts;
  for (const Json& word : {Json(nullptr), Json(false), Json(true)}) {
    if ((types & type_of(word)) == 0) continue;
    texts.insert(texts.end(), {languages_.literal(word.dump()), other_spelling(word)});
  }
  if ((types & kNumber) != 0) {
    const std::string fraction = (types & kFraction) != 0 ? R"((\.\d+)?([eE][+-]?\d+)?)" : "";
    texts.push_back(compile_regex(languages_, R"(-?(0|[1-9]\d*))" + fraction, Extent::whole,
                                  Interpretation::narrow));
  }
  for (const auto& [type, bracket] : {std::pair{kArray, "["}, std::pair{kObject, "{"}}) {
    if ((types & type) == 0) continue;
    texts.push_back(languages_.concat(languages_.literal(bracket), Language::anything));
  }
  return languages_.unite(texts);
}

}  // namespace tokendraw::guide
