// Logprobs as JSON, in OpenAI's two shapes: a chat's and a completion's.
#pragma once

#include "tokendraw/request.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw::server::openai {

// [{token, logprob, bytes, id, rank, top_logprobs}], with null for a prompt's first token.
void append_chat_logprobs(std::string& out, std::span<const LogprobRecord> records,
                          const Tokenizer& tokenizer);

// {text_offset, tokens, token_logprobs, top_logprobs, top_tokens}
void append_completion_logprobs(std::string& out, std::span<const LogprobRecord> records,
                                std::span<const std::size_t> offsets, const Tokenizer& tokenizer);

// Where each token starts in a choice's text, in characters.
class TextOffsets {
 public:
  // For an echoed prompt, which comes first. If `is_healed`, the first generated token starts where
  // these tokens end, inside the text.
  std::vector<std::size_t> of_prompt(std::span<const TokenId> tokens, std::string_view text,
                                     const Tokenizer& tokenizer, bool is_healed);

  // For a generated token, given its entry of SequenceOutput::token_texts.
  std::size_t of_next(std::string_view text);

 private:
  std::size_t characters_ = 0;
  std::size_t taken_back_ = 0;
};

}  // namespace tokendraw::server::openai
