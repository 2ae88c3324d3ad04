#include "guide/grammar/rules.h"

#include "guide/grammar/guide_error.h"

namespace tokendraw::guide {
namespace {

constexpr std::size_t kMaxSymbols = 2'000'000;

bool is_needed_rule(const Symbol& symbol) {
  return symbol.kind == Symbol::Kind::rule && symbol.min > 0;
}

}  // namespace

Rule GrammarRules::add(const std::vector<Symbol>& sequence) {
  const Rule rule = add();
  allow(rule, sequence);
  return rule;
}

void GrammarRules::allow(Rule rule, const std::vector<Symbol>& sequence) {
  for (const Symbol& symbol : sequence) {
    check_minimum(symbol.min);
    if (symbol.min > symbol.max) return;
    if (symbol.kind == Symbol::Kind::terminal && !languages_.is_live(Language{symbol.id})) return;
  }
  if (symbols_.size() + rule_count_ > kMaxSymbols) {
    throw GuideError("the guide needs more than 2000000 grammar symbols");
  }
  sequences_.push_back({rule, static_cast<std::uint32_t>(symbols_.size())});
  std::ranges::copy_if(sequence, std::back_inserter(symbols_),
                       [](const Symbol& symbol) { return symbol.max > 0; });
  symbols_.emplace_back();
}

const std::vector<bool>& GrammarRules::productive() {
  const std::size_t first = std::exchange(checked_sequences_, sequences_.size());
  find_matches(std::span(sequences_).subspan(first), false, productive_);
  return productive_;
}

// Marks the rules that match some text, or the empty one. A sequence does once each rule in it
// does, so the sequences wait in a linked list for each rule.
void GrammarRules::find_matches(std::span<const Sequence> sequences, bool must_be_empty,
                                std::vector<bool>& has_match) const {
  struct Use {
    std::uint32_t sequence;
    std::uint32_t next;
  };
  has_match.resize(rule_count_);
  std::vector<Use> uses(1);
  std::vector<std::uint32_t> last_use(rule_count_);
  std::vector<std::uint32_t> missing(sequences.size());
  std::vector<Rule> ready;
  for (std::uint32_t i = 0; i < sequences.size(); ++i) {
    for (auto* symbol = &symbols_[sequences[i].start]; symbol->kind != Symbol::Kind::end;
         ++symbol) {
      if (is_needed_rule(*symbol) && !has_match[symbol->id]) {
        uses.push_back({i, std::exchange(last_use[symbol->id], uses.size())});
        ++missing[i];
      } else if (symbol->kind == Symbol::Kind::terminal && must_be_empty) {
        missing[i] += !languages_.accepts_empty(Language{symbol->id});
      }
    }
    if (missing[i] == 0) ready.push_back(sequences[i].rule);
  }
  while (!ready.empty()) {
    const Rule rule = ready.back();
    ready.pop_back();
    if (has_match[rule.id]) continue;
    has_match[rule.id] = true;
    for (std::uint32_t use = last_use[rule.id]; use > 0; use = uses[use].next) {
      if (--missing[uses[use].sequence] == 0) ready.push_back(sequences[uses[use].sequence].rule);
    }
  }
}

Grammar GrammarRules::finish(Rule root) && {
  std::vector<bool> usable, empty;
  find_matches(sequences_, false, usable);
  if (!usable[root.id]) throw GuideError("no text matches the guide");
  find_matches(sequences_, true, empty);
  std::erase_if(sequences_, [&](const Sequence& sequence) {
    auto* symbol = &symbols_[sequence.start];
    while (symbol->kind != Symbol::Kind::end && (!is_needed_rule(*symbol) || usable[symbol->id])) {
      ++symbol;
    }
    return symbol->kind != Symbol::Kind::end;
  });
  symbols_[0] = root;
  // A rule that may be empty meets any minimum, so the parser need never count empty matches.
  for (Symbol& symbol : symbols_) {
    if (symbol.kind == Symbol::Kind::rule && empty[symbol.id]) symbol.min = 0;
  }

  Grammar grammar{std::move(languages_), std::move(symbols_)};
  grammar.rules.resize(rule_count_);
  for (const Sequence& sequence : sequences_) ++grammar.rules[sequence.rule.id].last;
  for (std::uint32_t rule = 0, first = 0; rule < rule_count_; ++rule) {
    const std::uint32_t count = grammar.rules[rule].last;
    grammar.rules[rule] = {first, first, empty[rule]};
    first += count;
  }
  grammar.starts.resize(sequences_.size());
  for (const auto& [rule, start] : sequences_)
    grammar.starts[grammar.rules[rule.id].last++] = start;
  return grammar;
}

}  // namespace tokendraw::guide
