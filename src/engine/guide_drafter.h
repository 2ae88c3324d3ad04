#pragma once

#include <string>
#include <vector>

#include "engine/guess.h"
#include "engine/json_layout.h"
#include "tokendraw/constraint.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw::engine {

// Drafts the text that a guide forces: keys, punctuation and the rest of an enum value, joined by
// the whitespace that the sequence has been using. That text still needs the model's logits, since
// the model chooses how it is cut into tokens. A copy is independent.
class GuideDrafter {
 public:
  GuideDrafter(const Tokenizer& tokenizer, std::size_t vocab_size, SharedRates& shared_rates);

  void follow(TokenId token);
  Guess guess(std::size_t count, const Constraint& grammar);

 private:
  // Why a token is expected, the surest first. Each ground has a hit rate of its own.
  enum class Ground {
    forced,
    habit,
    word,  // Forced, but a model may cut a word that it does not expect into odd pieces.
    last_token,
    usual,
    end_of_number,
    end_of_digit,
    odd_word,  // After one that it did cut so.
  };

  struct Expected {
    TokenId token;
    Ground ground;
  };

  // Text that may come next, with a ground for each byte.
  struct Lookahead {
    JsonLayout layout;
    std::string text;
    std::vector<Ground> grounds;

    void append(std::string_view more, Ground ground);
  };

  static bool guess_at_choice(Lookahead& ahead, const Constraint& grammar);
  bool tokenize(const Lookahead& ahead, std::string_view before, Ground first);

  const Tokenizer* tokenizer_;
  std::size_t vocab_size_;
  JsonLayout layout_;
  std::string_view last_piece_ = "\n";
  std::vector<Expected> expected_;  // The next token last.
  bool cuts_words_oddly_ = false;
  SourceRates rates_;
};

}  // namespace tokendraw::engine
