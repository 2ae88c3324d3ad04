// The one file that sees xgrammar's private headers, since it has no public syntax tree.
#include "guide/worker/ebnf.h"

#include <grammar_impl.h>

#include <optional>
#include <set>

#include "guide/grammar/guide_error.h"
#include "guide/grammar/regex.h"
#include "text/utf8.h"

namespace tokendraw::guide {
namespace {

using Tree = xgrammar::Grammar::Impl;
using Expression = Tree::GrammarExpr;
using enum Tree::GrammarExprType;

Language any_of_texts(Languages& languages, const std::vector<std::string>& texts) {
  std::vector<Language> literals;
  literals.reserve(texts.size());
  for (const std::string& text : texts) literals.push_back(languages.literal(text));
  return languages.unite(literals);
}

// The texts of `language` that begin with no shorter one of `ends`.
Language up_to_first(Languages& languages, Language language, Language ends) {
  const Language later = languages.concat(ends, languages.lengths(1, kUnbounded));
  return languages.intersect({language, languages.complement(later)});
}

class TreeReader {
 public:
  TreeReader(GrammarRules& rules, const Tree& tree, const TokenTexts& tokens,
             const Placeholders& placeholders)
      : rules_(rules),
        languages_(rules.languages()),
        tree_(tree),
        tokens_(tokens),
        placeholders_(placeholders) {}

  Rule read() {
    for (int id = 0; id < tree_.NumRules(); ++id) own_.push_back(rules_.add());
    for (int id = 0; id < tree_.NumRules(); ++id) {
      const Tree::Rule& rule = tree_.GetRule(id);
      const Expression body = tree_.GetGrammarExpr(rule.body_expr_id);
      if (rule.max_tokens >= 0) {
        rules_.allow(own_[id], {{rules_.add({repeated_token(id)}), 0, rule.max_tokens}});
      } else if (rule.is_lazy || rule.max_chars >= 0) {
        rules_.allow(own_[id], {regular_rule(id)});
      } else if (body.type == kChoices) {
        for (const int choice : body) allow(own_[id], tree_.GetGrammarExpr(choice));
      } else {
        allow(own_[id], body);
      }
    }
    return own_[tree_.GetRootRuleId()];
  }

 private:
  void allow(Rule rule, const Expression& body) {
    if (body.type == kTagDispatch) return allow_dispatch(rule, tree_.GetTagDispatch(body));
    if (body.type == kTokenTagDispatch)
      return allow_dispatch(rule, tree_.GetTokenTagDispatch(body));
    if (body.type == kSubstring) return allow_substrings(rule, tree_.GetSubstringChunks(body));
    if (body.type != kSequence) return rules_.allow(rule, {symbol(body)});
    std::vector<Symbol> sequence;
    for (const int part : body) sequence.push_back(symbol(tree_.GetGrammarExpr(part)));
    rules_.allow(rule, sequence);
  }

  Symbol symbol(const Expression& part) {
    if (part.type == kRuleRef) return own_[part[0]];
    if (part.type == kRepeat && !is_one_class(part[0])) {
      return {own_[part[0]], part[1], part[2] < 0 ? kUnbounded : part[2]};
    }
    if (part.type == kToken) return token_set({part.begin(), part.end()}, false);
    if (part.type == kExcludeToken) return token_set({part.begin(), part.end()}, true);
    if (part.type == kByteString) {
      const auto placeholder = placeholders_.find(tree_.GetByteString(part));
      if (placeholder != placeholders_.end()) return placeholder->second;
    }
    return regular(part);
  }

  // Counting its matches in a terminal makes far quicker masks than counting calls.
  bool is_one_class(int rule) const {
    Expression part = tree_.GetGrammarExpr(tree_.GetRule(rule).body_expr_id);
    while ((part.type == kChoices || part.type == kSequence) && part.size() == 1) {
      part = tree_.GetGrammarExpr(part[0]);
    }
    return part.type == kCharacterClass;
  }

  Language regular(const Expression& part) {
    switch (part.type) {
      case kEmptyStr:
        return Language::empty_text;
      case kByteString:
        return languages_.literal(tree_.GetByteString(part));
      case kCharacterClass:
      case kCharacterClassStar: {
        CharSet set;
        for (int i = 1; i < part.size(); i += 2) set.add({part[i], part[i + 1]});
        const Language one = languages_.chars(part[0] != 0 ? ~set : set & CharSet::all());
        return part.type == kCharacterClass ? one : languages_.repeat(one, 0, kUnbounded);
      }
      case kRegex: {
        const Language text = compile_regex(languages_, "(?s)" + tree_.GetRegexString(part),
                                            Extent::whole, Interpretation::narrow);
        if (!tree_.GetRegexIsJSONString(part)) return text;
        const Language unescaped = languages_.chars(~CharSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
        return languages_.intersect({text, languages_.repeat(unescaped, 0, kUnbounded)});
      }
      case kRuleRef:
        return regular_rule(part[0]);
      case kRepeat:
        return languages_.repeat(regular_rule(part[0]), part[1],
                                 part[2] < 0 ? kUnbounded : part[2]);
      case kSequence:
        return regular_sequence(part, part.size());
      case kTagDispatch:
        if (const auto dispatch = tree_.GetTagDispatch(part); dispatch.tag_rule_pairs.empty()) {
          return languages_.free_of(any_of_texts(languages_, dispatch.excludes));
        }
        [[fallthrough]];
      default:
        throw GuideError(kNotRegular);
    }
  }

  Language regular_sequence(const Expression& sequence, int count) {
    Language text = Language::empty_text;
    while (count-- > 0)
      text = languages_.concat(regular(tree_.GetGrammarExpr(sequence[count])), text);
    return text;
  }

  // xgrammar writes `x*` and `x+` as rules that end with themselves, so those count as regular.
  Language regular_rule(int id) {
    const auto [known, is_new] = regular_rules_.try_emplace(id);
    if (!is_new && !known->second) throw GuideError(kNotRegular);
    if (!is_new) return *known->second;
    const Tree::Rule& rule = tree_.GetRule(id);
    const Expression body = tree_.GetGrammarExpr(rule.body_expr_id);
    std::vector<Language> loops, ends;
    if (body.type != kChoices) ends.push_back(regular(body));
    for (int i = 0; body.type == kChoices && i < body.size(); ++i) {
      const Expression choice = tree_.GetGrammarExpr(body[i]);
      if (last_rule(choice) == id) {
        loops.push_back(regular_sequence(choice, choice.size() - 1));
      } else {
        ends.push_back(regular(choice));
      }
    }
    Language text = languages_.concat(languages_.repeat(languages_.unite(loops), 0, kUnbounded),
                                      languages_.unite(ends));
    if (rule.max_chars >= 0)
      text = languages_.intersect({text, languages_.lengths(0, rule.max_chars)});
    return *(known->second = rule.is_lazy ? up_to_first(languages_, text, text) : text);
  }

  int last_rule(const Expression& sequence) const {
    if (sequence.type != kSequence || sequence.size() == 0) return -1;
    const Expression last = tree_.GetGrammarExpr(sequence[sequence.size() - 1]);
    return last.type == kRuleRef ? last[0] : -1;
  }

  // Of the rule that the format `any_tokens` becomes: "" | token rule.
  Symbol repeated_token(int id) {
    const Expression body = tree_.GetGrammarExpr(tree_.GetRule(id).body_expr_id);
    if (tree_.GetRule(id).max_tokens == 0) return Language::nothing;
    if (!tree_.GetRule(id).name.starts_with("any_tokens") || body.type != kChoices ||
        body.size() != 2 || last_rule(tree_.GetGrammarExpr(body[1])) != id) {
      throw GuideError("`max_tokens` can be enforced only for `any_tokens`; use `max_chars`");
    }
    return symbol(tree_.GetGrammarExpr(tree_.GetGrammarExpr(body[1])[0]));
  }

  // A terminal reads whole characters, so a token with part of one is in no set.
  Language token_set(const std::set<TokenId>& ids, bool are_excluded) {
    CharSet set;
    const auto add = [&](TokenId id) {
      const bool exists = id >= 0 && id < std::ssize(tokens_.pieces) && !tokens_.pieces[id].empty();
      if (exists && is_utf8(tokens_.pieces[id])) set.add({id, id});
    };
    if (!are_excluded) std::ranges::for_each(ids, add);
    for (TokenId id = 0; are_excluded && id < std::ssize(tokens_.pieces); ++id) {
      if (!ids.contains(id) && !std::ranges::binary_search(tokens_.special, id)) add(id);
    }
    return languages_.tokens(set);
  }

  void allow_dispatch(Rule rule, const Tree::TagDispatch& dispatch) {
    std::vector<std::string> marks = dispatch.excludes;
    for (const auto& [tag, content] : dispatch.tag_rule_pairs) marks.push_back(tag);
    rules_.allow(rule, {languages_.free_of(any_of_texts(languages_, marks))});
    const Language ends = languages_.concat(Language::anything, any_of_texts(languages_, marks));
    for (const auto& [tag, content] : dispatch.tag_rule_pairs) {
      const Language text = languages_.concat(Language::anything, languages_.literal(tag));
      const int loops = dispatch.loop_after_dispatch;
      rules_.allow(rule,
                   {up_to_first(languages_, text, ends), own_[content], {rule, loops, loops}});
    }
  }

  void allow_dispatch(Rule rule, const Tree::TokenTagDispatch& dispatch) {
    std::set<TokenId> marks(dispatch.excludes.begin(), dispatch.excludes.end());
    for (const auto& [token, content] : dispatch.trigger_rule_pairs) {
      marks.insert(token);
      const int loops = dispatch.loop_after_dispatch;
      rules_.allow(rule, {token_set({token}, false), own_[content], {rule, loops, loops}});
    }
    rules_.allow(rule, {});
    rules_.allow(rule, {token_set(marks, true), rule});
  }

  void allow_substrings(Rule rule, const std::vector<std::string>& chunks) {
    rules_.allow(rule, {});
    Rule rest = rules_.add({});
    for (auto chunk = chunks.rbegin(); chunk != chunks.rend(); ++chunk) {
      rest = rules_.add({languages_.literal(*chunk), {rest, 0, 1}});
      rules_.allow(rule, {rest});
    }
  }

  static constexpr const char* kNotRegular =
      "a rule with `lazy` or `max_chars` must be plain text that does not nest";

  GrammarRules& rules_;
  Languages& languages_;
  const Tree& tree_;
  const TokenTexts& tokens_;
  const Placeholders& placeholders_;
  std::vector<Rule> own_;
  std::map<int, std::optional<Language>> regular_rules_;
};

}  // namespace

Rule add_parsed(GrammarRules& rules, const xgrammar::Grammar& parsed, const TokenTexts& tokens,
                const Placeholders& placeholders) {
  return TreeReader(rules, *parsed.ImplPtr(), tokens, placeholders).read();
}

}  // namespace tokendraw::guide
