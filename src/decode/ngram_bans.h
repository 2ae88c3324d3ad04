// no_repeat_ngram_size: the tokens that would repeat an n-gram of the text. An n-gram is held as
// its last token and a hash of the rest.
#pragma once

#include <compare>
#include <vector>

#include "decode/rolling_hash.h"
#include "decode/sorted_runs.h"
#include "decode/token_history.h"

namespace tokendraw::decode {

class NgramBans {
 public:
  NgramBans(std::size_t size, const TokenHistory& prompt);

  // Takes in the last token of `text`.
  void follow(const TokenHistory& text);

  void append_bans(std::vector<TokenId>& bans) const;

 private:
  struct Ngram {
    RollingHash::Value key;
    TokenId last;

    auto operator<=>(const Ngram&) const = default;
  };

  void record(const TokenHistory& text, std::size_t position);

  RollingHash context_;
  SortedRuns<Ngram> ngrams_;
};

}  // namespace tokendraw::decode
