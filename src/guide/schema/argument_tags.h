// An object written without JSON's punctuation, as some models write a tool's arguments. Each
// member is one of
//
//   before_key KEY before_string TEXT after_value
//   before_key KEY before_json   JSON after_value
//
// A reader takes a key up to the first character of `before_string`, and a text up to
// `after_value`, less its whitespace. Where the two forms look alike, it takes a value for JSON if
// that can be of a type that `types` gives for the key. So only what reads back right is allowed.
#pragma once

#include <map>
#include <string>

#include "guide/grammar/rules.h"
#include "guide/schema/shape.h"

namespace tokendraw::guide {

class ArgumentTags {
 public:
  // `tags` has those four strings, `python_words`, `types` by key and `other_types`. Throws
  // GuideError.
  ArgumentTags(GrammarRules& rules, const Json& tags);

  // For a key that the schema does not name, `name` is null.
  Types types_of(const std::string* name) const;

  // Those of `keys` that can be written, and that are read as types_of(name).
  Language writable_keys(Language keys, const std::string* name);

  // `json` must hold only values of `types` that are no strings.
  Rule member(Language keys, Types types, Language strings, Rule json);

  // What stands for null, true or false beside JSON's own word, if anything.
  Language other_spelling(const Json& word);

 private:
  Language lookalikes(Types types);

  GrammarRules& rules_;
  Languages& languages_;
  std::string before_key_, before_string_, before_json_, after_value_;
  bool python_words_;
  std::map<std::string, Types> types_;
  Types other_types_;
  Language any_key_;
  Language any_text_;
};

}  // namespace tokendraw::guide
