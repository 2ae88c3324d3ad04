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
    : detokenizer_(tokenizer, params.skip_special_tokens.value_or(true), healed_bytes),
      stops_(checked_stops(params), params.include_stop_str_in_output.value_or(false)) {}

const std::string* OutputText::push(TokenId token, bool may_stop, std::string& text) {
  token_text_.clear();
  detokenizer_.push(token, token_text_);
  const std::string* stop = stops_.push(token_text_, may_stop, text);
  stopped_ = stop != nullptr;
  return stop;
}

void OutputText::finish(std::string& text) {
  if (stopped_) return;  // Half a character after the stop string is cut off with the rest.
  stops_.finish(text);
  detokenizer_.finish(text);
}

}  // namespace tokendraw
