#pragma once

#include <bitset>
#include <string>

#include "engine/prepared_request.h"
#include "text/output_text.h"

namespace tokendraw::engine {

// Decides which of a sequence's tokens show in its text, and when a stop string counts. A copy is
// small, so each beam has one.
class SequenceText {
 public:
  explicit SequenceText(const PreparedRequest& prepared);

  // Appends to `text` what is now final, and all that is left if the sequence ends here. `ending`
  // is what the token ids say. `grammar` has accepted the token; see needs_grammar(). Returns the
  // stop string that ends the sequence, or null.
  const std::string* push(TokenId token, Ending ending, const Constraint* grammar,
                          std::string& text);

  // The last token's entry of SequenceOutput::token_texts.
  std::string token_text() const { return last_is_shown_ ? text_.token_text() : ""; }

  // Appends what was held back, unless push() has.
  void finish(std::string& text);

  // A stop string counts only if the text that it leaves satisfies the grammar.
  bool needs_grammar() const { return prepared_->params.guided_decoding && prepared_->params.stop; }

  void start(const Constraint& grammar) { complete_at_[0] = grammar.is_complete(); }

 private:
  const std::string* push_guided(TokenId token, bool may_stop, bool complete, std::string& text);

  const PreparedRequest* prepared_;
  OutputText text_;
  std::int64_t length_ = 0;
  bool last_is_shown_ = false;
  bool finished_ = false;
  std::size_t held_bytes_ = 0;
  std::bitset<256> complete_at_;  // Bit i: the grammar was complete i bytes ago.
};

// Sets the finish reason and the stop reason. Ending::none stands for a cancellation.
void set_ending(SequenceOutput& output, Ending ending, TokenId last, const std::string* stop);

}  // namespace tokendraw::engine
