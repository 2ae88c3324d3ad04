#include "guide/grammar/rules.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>

#include "guide/grammar/guide_error.h"
#include "guide/grammar/languages.h"

namespace tokendraw::guide {
namespace {

constexpr std::size_t kMaxRules = 50'000;

std::string escaped(char32_t character) {
  if (character < 0x80 && std::isalnum(static_cast<int>(character)) != 0) {
    return {static_cast<char>(character)};
  }
  std::array<char, 12> text{};
  std::snprintf(text.data(), text.size(), character > 0xFFFF ? "\\U%08X" : "\\u%04X",
                static_cast<unsigned>(character));
  return text.data();
}

bool is_needed_rule(const Symbol& symbol) { return symbol.ebnf.empty() && symbol.min > 0; }

std::string rule_name(Rule rule) { return "r" + std::to_string(rule.id); }

std::string symbol_text(const Symbol& symbol) {
  if (!symbol.ebnf.empty()) return symbol.ebnf;
  if (symbol.min == 1 && symbol.max == 1) return rule_name(symbol.rule);
  return rule_name(symbol.rule) + "{" + std::to_string(symbol.min) + "," +
         (symbol.max == kUnbounded ? "" : std::to_string(symbol.max)) + "}";
}

}  // namespace

std::string terminal(std::string_view text) {
  std::string result = "\"";
  for (const char32_t character : decode_utf8(text)) result += escaped(character);
  return result + '"';
}

std::string terminal(const CharSet& set) {
  // GrammarVocabulary keeps surrogates out, and leaving a gap for them would cost xgrammar more
  // states.
  const bool bridges = set.contains(0xD7FF) && set.contains(0xE000);
  const CharSet whole = bridges ? set | CharSet{{0xD800, 0xDFFF}} : set;
  std::string result = "[";
  for (const auto& [first, last] : whole.ranges()) {
    result += escaped(first) + (last > first ? "-" + escaped(last) : "");
  }
  return result + ']';
}

Rule GrammarRules::add() {
  if (bodies_.size() == kMaxRules)
    throw GuideError("the guide needs more than 50000 grammar rules");
  bodies_.emplace_back();
  return {bodies_.size() - 1};
}

void GrammarRules::allow(Rule rule, std::vector<Symbol> sequence) {
  bodies_[rule.id].sequences.push_back(std::move(sequence));
}

std::vector<bool> GrammarRules::productive() const {
  struct Waiting {
    std::size_t rule;
    std::size_t missing;
  };
  std::vector<Waiting> sequences;
  std::vector<std::vector<std::size_t>> users(bodies_.size());
  std::vector<std::size_t> ready;
  for (std::size_t rule = 0; rule < bodies_.size(); ++rule) {
    for (const auto& sequence : bodies_[rule].sequences) {
      std::size_t missing = 0;
      for (const Symbol& symbol : sequence) {
        if (!is_needed_rule(symbol)) continue;
        users[symbol.rule.id].push_back(sequences.size());
        ++missing;
      }
      sequences.push_back({rule, missing});
      if (missing == 0) ready.push_back(rule);
    }
  }
  std::vector<bool> result(bodies_.size());
  while (!ready.empty()) {
    const std::size_t rule = ready.back();
    ready.pop_back();
    if (result[rule]) continue;
    result[rule] = true;
    for (const std::size_t user : users[rule]) {
      if (--sequences[user].missing == 0) ready.push_back(sequences[user].rule);
    }
  }
  return result;
}

std::string GrammarRules::to_ebnf(Rule root) const {
  const std::vector<bool> usable = productive();
  std::vector<int> uses(bodies_.size());
  std::vector<Rule> reached;
  const auto use = [&](Rule rule) {
    if (uses[rule.id]++ == 0) reached.push_back(rule);
  };
  use(root);
  std::vector<std::string> lines;
  while (lines.size() < reached.size()) {
    const Body& body = bodies_[reached[lines.size()].id];
    std::string line;
    for (const auto& sequence : body.sequences) {
      const auto is_dead = [&](const Symbol& s) { return is_needed_rule(s) && !usable[s.rule.id]; };
      if (std::ranges::any_of(sequence, is_dead)) continue;
      std::string text;
      for (const Symbol& symbol : sequence) {
        if (symbol.ebnf.empty()) {
          if (symbol.max == 0 || !usable[symbol.rule.id]) continue;
          use(symbol.rule);
        }
        text += " " + symbol_text(symbol);
      }
      line += (line.empty() ? "" : " |") + (text.empty() ? " \"\"" : text);
    }
    if (body.lookahead) use(*body.lookahead);
    lines.push_back(std::move(line));
  }

  std::string ebnf = "root ::= " + rule_name(root) + "\n";
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const Body& body = bodies_[reached[i].id];
    ebnf += rule_name(reached[i]);
    if (body.max_chars) ebnf += "[max_chars=" + std::to_string(*body.max_chars) + "]";
    ebnf += " ::=" + lines[i];
    // For a rule used once, xgrammar would take the lookahead as all that may follow.
    if (body.lookahead && uses[reached[i].id] > 1) ebnf += " (=" + rule_name(*body.lookahead) + ")";
    ebnf += '\n';
  }
  return ebnf;
}

}  // namespace tokendraw::guide
