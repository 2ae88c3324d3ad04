// src/text turns tokens into the text that a caller sees. OutputText joins its stages:
//
//   token --Tokenizer::piece--> bytes --Utf8Decoder--> whole characters --StopStrings--> final text
//
// The last two hold back what the next token could change: part of a character, and text that may
// begin a stop string. utf8.h serves every layer, and jinja/ renders chat templates.
#pragma once

#include <string>

#include "text/detokenizer.h"
#include "text/stop_strings.h"
#include "tokendraw/params.h"

namespace tokendraw {

// One sequence's tokens as the text that its caller sees. It keeps none of that text: make one for
// a request, and copy it for each sequence and beam. The tokenizer must outlive it.
class OutputText {
 public:
  // Reads `stop`, `include_stop_str_in_output` and `skip_special_tokens`. A special token is never
  // skipped under a guide, and it stops the text if its name is a stop string. Throws
  // InvalidRequest if a stop string is not UTF-8. `healed_bytes` is as for Detokenizer.
  OutputText(const Tokenizer& tokenizer, const SamplingParams& params,
             std::size_t healed_bytes = 0);

  // Appends to `text` what is now final, which is always whole characters. Returns the stop string
  // that ends the sequence, or null; it lives as long as any copy of this object. Pass `may_stop`
  // false while the sequence, with this token, is shorter than min_tokens.
  const std::string* push(TokenId token, bool may_stop, std::string& text);

  // The characters that the last token completed, whether or not push() held them back.
  const std::string& token_text() const { return token_text_; }

  // Appends what was held back. Call it when the sequence ends, for whatever reason.
  void finish(std::string& text);

  // Leaves out the first bytes of the next token.
  void skip(std::size_t bytes) { detokenizer_.skip(bytes); }

  // Forgets the tokens so far.
  void restart();

 private:
  const Tokenizer* tokenizer_;
  Detokenizer detokenizer_;
  bool includes_stop_;
  StopStrings stops_;
  std::string token_text_;
  bool stopped_ = false;
};

}  // namespace tokendraw
