#include "decode/ngram_bans.h"

namespace tokendraw::decode {

NgramBans::NgramBans(std::size_t size, const TokenHistory& prompt) : context_(size - 1) {
  for (std::size_t position = 0; position < prompt.size(); ++position) record(prompt, position);
  ngrams_.seal();
}

void NgramBans::follow(const TokenHistory& text) {
  record(text, text.size() - 1);
  if (ngrams_.is_due()) ngrams_.seal();
}

void NgramBans::append_bans(std::vector<TokenId>& bans) const {
  ngrams_.for_each_with(context_.value(), [&](const Ngram& ngram) { bans.push_back(ngram.last); });
}

void NgramBans::record(const TokenHistory& text, std::size_t position) {
  if (position >= context_.size()) ngrams_.add({context_.value(), text[position]});
  context_.roll(text, position);
}

}  // namespace tokendraw::decode
