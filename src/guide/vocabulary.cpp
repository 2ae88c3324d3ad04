#include "guide/vocabulary.h"

namespace tokendraw::guide {

GrammarVocabulary::GrammarVocabulary(const std::vector<std::string>& pieces)
    : info_(pieces, xgrammar::VocabType::RAW, std::nullopt, std::vector<std::int32_t>{}) {
  for (std::size_t state = 0; state < valid_.size(); ++state) {
    valid_[state].resize(mask_words(pieces.size()));
    for (std::size_t id = 0; id < pieces.size(); ++id) {
      const Utf8State next = after(static_cast<Utf8State>(state), static_cast<TokenId>(id));
      if (!pieces[id].empty() && next != Utf8State::invalid)
        valid_[state][id / 32] |= 1U << id % 32;
    }
  }
}

Utf8State GrammarVocabulary::after(Utf8State state, TokenId token) const {
  for (const char byte : pieces()[token]) {
    state = utf8_step(state, byte);
    if (state == Utf8State::invalid) break;
  }
  return state;
}

}  // namespace tokendraw::guide
