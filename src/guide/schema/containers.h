#pragma once

#include <optional>
#include <vector>

#include "guide/grammar/rules.h"
#include "guide/schema/shape.h"

namespace tokendraw::guide {

struct Member {
  Rule rule;
  bool required;
};

// JSON's punctuation and whitespace. After an opening bracket or a comma, and before a closing
// bracket, there may be one space, or one newline with a bounded indent; after a colon, one space.
class Containers {
 public:
  explicit Containers(GrammarRules& rules);

  Symbol literal(const Json& value);
  Rule member(const Symbol& key, Rule value);

  Rule array(const std::vector<Rule>& first, Rule other, CountRange count);

  // An array of some of `items`, in their order.
  Rule subset(const std::vector<Json>& items, CountRange count);

  // Some of `named`, in their order, then any number of `unnamed`.
  Rule object(const std::vector<Member>& named, std::optional<Rule> unnamed, CountRange count);

 private:
  Rule selection(const char* open, const char* close, const std::vector<Member>& named,
                 std::optional<Rule> unnamed, CountRange count);
  Rule after_comma(Rule element);

  GrammarRules& rules_;
  Rule space_;
  Rule layout_;
};

}  // namespace tokendraw::guide
