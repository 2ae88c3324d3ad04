// Decides which of a sequence's tokens show in its reasoning and in its text, and when a stop
// string counts.
#pragma once

#include <bitset>
#include <functional>
#include <string>

#include "engine/prepared_request.h"
#include "text/output_text.h"
#include "text/reasoning_cursor.h"

namespace tokendraw::engine {

// A copy is small, so each beam has one.
class SequenceText {
 public:
  // Whether the grammar is complete after the token.
  using Completes = std::function<bool()>;

  explicit SequenceText(const PreparedRequest& prepared);

  // Adds what is now final to the text, reasoning and reasoning_tokens of `output`, and all that is
  // left if the sequence ends here. `ending` is what the token ids say. Returns the stop string
  // that ends the sequence, or null.
  const std::string* push(TokenId token, Ending ending, const Completes& completes,
                          SequenceOutput& output);

  // The last token's entry of SequenceOutput::token_texts.
  const std::string& token_text() const { return token_text_; }

  // Adds what was held back, unless push() has.
  void finish(SequenceOutput& output);

  // Whether the tokens so far may yet turn out to open reasoning. They are then not to be sent.
  bool is_undecided() const { return !finished_ && cursor_.phase() == Phase::opening; }
  bool is_answering() const { return cursor_.phase() == Phase::answer; }

  // A stop string counts only if the text that it leaves satisfies the grammar. If this is true,
  // call follow() before each push(), with the grammar as it stands before the token.
  bool needs_grammar() const { return prepared_->params.guided_decoding && prepared_->params.stop; }
  void follow(const Constraint& grammar) { note_completeness(grammar.is_complete()); }

  // Whether push() would call `completes`, which it does only at a stop string.
  bool asks_grammar(TokenId token) const;

 private:
  using Phase = ReasoningCursor::Phase;

  const std::string* push_token(TokenId token, const Completes& completes, SequenceOutput& output);
  void push_reasoning(TokenId token, std::string_view bytes, std::string& reasoning);
  const std::string* push_answer(TokenId token, const Completes& completes, std::string& text);
  const std::string* push_guided(TokenId token, bool may_stop, const Completes& completes,
                                 std::string& text);
  void note_completeness(bool complete);

  // All that is dropped if the first tokens turn out to open reasoning.
  struct Answer {
    OutputText text;
    std::string undecided;              // What it has released until that is known,
    const std::string* stop = nullptr;  // and the stop string that it has met.
    std::size_t held_bytes = 0;
    std::bitset<256> complete_at;  // Bit i: the grammar was complete i bytes ago.
    std::size_t free_bytes = 0;    // Of the last token, if it may lie between structural tags.
  };

  const PreparedRequest* prepared_;
  std::int64_t length_ = 0;
  std::string token_text_;
  bool finished_ = false;
  Answer answer_;

  ReasoningCursor cursor_;
  std::int64_t reasoning_tokens_ = 0;
  std::string held_reasoning_;  // It may be the closing marker, or line breaks before it.
  Utf8Decoder reasoning_utf8_;
  Utf8Decoder token_utf8_;  // For the token_texts of reasoning, which hold nothing back.
};

// Sets the finish reason and the stop reason. Ending::none stands for a cancellation.
void set_ending(SequenceOutput& output, Ending ending, TokenId last, const std::string* stop);

}  // namespace tokendraw::engine
