// The grammar rules for JSON's arrays and objects, with their punctuation and whitespace.
#pragma once

#include <optional>
#include <vector>

#include "guide/grammar/rules.h"
#include "guide/schema/json_style.h"
#include "guide/schema/shape.h"

namespace tokendraw::guide {

struct Member {
  Rule rule;
  bool required;
};

// The members whose keys a schema does not name.
struct UnnamedMembers {
  Rule rule;
  std::int64_t key_count;  // How many keys there are, counted up to the object's minimum.
};

// After an opening bracket or a comma, and before a closing bracket, there may be one space, or one
// newline with a bounded indent; after a colon, one space.
class Containers {
 public:
  // `style` may narrow that, and must outlive it.
  Containers(GrammarRules& rules, const JsonStyle& style);

  Symbol literal(const Json& value, Spellings spellings = Spellings::all);
  Language string(Language value, Spellings spellings);
  Language key(Language names);
  Language key(const std::string& name);
  Rule member(const Symbol& key, Rule value);

  Rule array(const std::vector<Rule>& first, Rule other, CountRange count, bool is_unique);

  // Some of `named`, in their order, then any number of `unnamed`.
  Rule object(const std::vector<Member>& named, std::optional<UnnamedMembers> unnamed,
              CountRange count);

  // The same members with no brackets around them and nothing between them.
  Rule run(const std::vector<Member>& named, std::optional<UnnamedMembers> unnamed,
           CountRange count);

 private:
  Symbol members(const std::vector<Member>& named, std::optional<UnnamedMembers> unnamed,
                 CountRange count, Language comma);
  Language text(std::string_view text) { return rules_.languages().literal(text); }
  Rule after_comma(Rule element);
  Rule bracketed(const char* brackets, std::vector<Symbol> content, bool may_be_empty,
                 bool is_distinct);

  GrammarRules& rules_;
  const JsonStyle& style_;
  Language layout_;
  Language colon_;  // With the whitespace after it, as is the comma.
  Language comma_;
};

}  // namespace tokendraw::guide
