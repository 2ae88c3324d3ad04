// What the classes and anchors of a pattern stand for, in every dialect and in some.
#pragma once

#include <optional>
#include <string_view>

#include "guide/grammar/regex_parser.h"

namespace tokendraw::guide {

// Each of these is a node of `chars`.
RegexNode char_class(const CharSet& agreed, const CharSet& disputed = {});
RegexNode negated(const RegexNode& set);
RegexNode either(const RegexNode& left, const RegexNode& right);
RegexNode in_any_case(const CharSet& set);
RegexNode line_break();
RegexNode named_class(char32_t letter);  // \d, \s or \w.
std::optional<RegexNode> posix_class(std::string_view name, bool ignore_case);
std::optional<RegexNode> property_class(std::string_view name, bool is_negated, bool ignore_case);

// Each of these is an assertion. `side` is `previous` or `next`.
RegexNode neighbour(RegexNode::Kind side, RegexNode set);
RegexNode text_start();
RegexNode text_end();
RegexNode line_edge(RegexNode::Kind side);
RegexNode word_boundary();
RegexNode no_word_boundary();

}  // namespace tokendraw::guide
