#include "server/openai/responses/text_logprobs.h"

#include <algorithm>

namespace tokendraw::server::openai::responses {

void TextLogprobs::add(SequenceOutput& sequence) {
  for (std::size_t i = sequence.reasoning_tokens; i < sequence.logprobs.size(); ++i) {
    const std::size_t begin = answer_.size();
    answer_ += sequence.token_texts.at(i);
    tokens_.push_back({std::move(sequence.logprobs[i]), begin, answer_.size()});
  }
}

std::vector<LogprobRecord> TextLogprobs::take(std::string_view content) {
  std::size_t begin = answer_.find(content, taken_);
  if (begin == std::string::npos) {  // It goes on after a call, or ends inside a character.
    const std::string_view rest = std::string_view(answer_).substr(taken_);
    content = {content.begin(), std::ranges::mismatch(content, rest).in1};
    begin = taken_;
  }
  taken_ = begin + content.size();
  std::vector<LogprobRecord> records;
  // A token that completes no character goes with the text that follows it.
  for (; !tokens_.empty() && tokens_.front().begin < taken_; tokens_.pop_front()) {
    Token& token = tokens_.front();
    if (token.begin >= begin || token.end > begin) records.push_back(std::move(token.record));
  }
  return records;
}

}  // namespace tokendraw::server::openai::responses
