// Picks out the logprobs of a message's text, since a response has none for reasoning, markers,
// calls or EOS.
#pragma once

#include <deque>

#include "tokendraw/request.h"

namespace tokendraw::server::openai::responses {

class TextLogprobs {
 public:
  // Each chunk of the sequence, before take() is asked for its content.
  void add(SequenceOutput& sequence);

  // For the next piece of content: the tokens that write it, but for any returned before.
  std::vector<LogprobRecord> take(std::string_view content);

 private:
  struct Token {
    LogprobRecord record;
    std::size_t begin;  // In answer_.
    std::size_t end;
  };

  std::string answer_;
  std::size_t taken_ = 0;  // Bytes of answer_.
  std::deque<Token> tokens_;
};

}  // namespace tokendraw::server::openai::responses
