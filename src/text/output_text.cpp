#include "text/output_text.h"

#include "tokendraw/error.h"

namespace tokendraw {
namespace {

// Part of a character would match inside a whole one, and cut the text there.
std::span<const std::string> checked_stops(const SamplingParams& params) {
  if (!params.stop) return {};
  for (const std::string& stop : *params.stop) {
    if (!is_utf8(stop)) throw InvalidRequest("stop", "must be valid UTF-8");
  }
  return *params.stop;
}

}  // namespace

OutputText::OutputText(const Tokenizer& tokenizer, const SamplingParams& params,
                       std::size_t healed_bytes)
    : tokenizer_(&tokenizer),
      detokenizer_(tokenizer, params.skip_special_tokens.value_or(true) && !params.guided_decoding,
                   healed_bytes),
      includes_stop_(params.include_stop_str_in_output.value_or(false)),
      stops_(checked_stops(params), includes_stop_) {}

const std::string* OutputText::push(TokenId token, bool may_stop, std::string& text) {
  token_text_.clear();
  const bool may_be_named = may_stop && !stops_.empty() && tokenizer_->is_special(token);
  const std::string* stop = may_be_named ? stops_.find(tokenizer_->piece(token)) : nullptr;
  if (stop) {
    finish(text);
    token_text_ = *stop;
    if (includes_stop_) text += *stop;
  } else {
    detokenizer_.push(token, token_text_);
    stop = stops_.push(token_text_, may_stop, text);
  }
  stopped_ = stop != nullptr;
  return stop;
}

void OutputText::restart() {
  stopped_ = false;
  finish(token_text_);
  token_text_.clear();
}

void OutputText::finish(std::string& text) {
  if (stopped_) return;  // Half a character after the stop string is cut off with the rest.
  stops_.finish(text);
  detokenizer_.finish(text);
}

}  // namespace tokendraw
