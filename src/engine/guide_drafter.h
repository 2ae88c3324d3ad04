// Drafts the text that a guide forces: keys, punctuation and the rest of an enum value, joined by
// the whitespace that the sequence has been using. That text still needs the model's logits, since
// the model chooses how it is cut into tokens.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "engine/json_layout.h"
#include "engine/prefetched_guide.h"
#include "engine/proposal.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw::engine {

// A copy is independent.
class GuideDrafter {
 public:
  GuideDrafter(const Tokenizer& tokenizer, std::size_t vocab_size, SharedRates& shared_rates);

  void follow(TokenId token);

  // Has the guide's threads work out the next proposal, unless there is one.
  void prepare(const PrefetchedGuide& guide);

  // Nothing if that work is late.
  Proposal propose(std::size_t count, const PrefetchedGuide& guide);

 private:
  // Why a token is expected, the surest first. Each has its own acceptance rate.
  enum class Ground {
    forced,         // The grammar allows no other text.
    habit,          // Whitespace or punctuation as this sequence has written it so far.
    word,           // Forced, but a model may cut a word that it does not expect into odd pieces.
    last_token,     // It could merge with the unknown text that follows.
    usual,          // As most JSON is written.
    end_of_number,  // A number of several digits may have ended.
    end_of_digit,   // So may a number of one digit.
    odd_word,       // A word, after this sequence has cut one into odd pieces.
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

  // The work that prepare() asked for.
  struct Pending {
    std::vector<Expected> expected;
    std::atomic<bool> is_done = false;
  };

  void look_ahead(const Constraint& grammar);
  static bool guess_at_choice(Lookahead& ahead, const Constraint& grammar);
  bool tokenize(const Lookahead& ahead, std::string_view before, Ground first);

  const Tokenizer* tokenizer_;
  std::size_t vocab_size_;
  JsonLayout layout_;
  std::string_view last_piece_ = "\n";
  std::vector<Expected> expected_;  // The next token last.
  std::shared_ptr<Pending> pending_;
  bool cuts_words_oddly_ = false;
  SourceRates rates_;
};

}  // namespace tokendraw::engine
