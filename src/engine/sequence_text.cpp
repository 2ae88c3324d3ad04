#include "engine/sequence_text.h"

#include <algorithm>
#include <utility>

namespace tokendraw::engine {

SequenceText::SequenceText(const PreparedRequest& prepared)
    : prepared_(&prepared),
      text_(*prepared.tokenizer, prepared.params,
            prepared.taken_back ? prepared.tokenizer->piece(*prepared.taken_back).size() : 0) {}

const std::string* SequenceText::push(TokenId token, Ending ending, const Constraint* grammar,
                                      std::string& text) {
  const SamplingParams& params = prepared_->params;
  const bool may_stop = ++length_ >= params.min_tokens.value_or(0);
  const std::string* stop = nullptr;
  last_is_shown_ = params.detokenize.value_or(true);
  if (ending == Ending::eos || ending == Ending::stop_token) {
    // Its text would follow a guided answer, and so break it.
    last_is_shown_ &= params.include_stop_str_in_output.value_or(false) && !params.guided_decoding;
    if (last_is_shown_) text_.push(token, false, text);
  } else if (needs_grammar()) {
    stop = push_guided(token, may_stop, grammar->is_complete(), text);
  } else {
    stop = text_.push(token, may_stop, text);
  }
  if (ending != Ending::none) finish(text);
  if (!params.detokenize.value_or(true)) text.clear();
  return stop;
}

void SequenceText::finish(std::string& text) {
  if (!std::exchange(finished_, true) && prepared_->params.detokenize.value_or(true))
    text_.finish(text);
}

const std::string* SequenceText::push_guided(TokenId token, bool may_stop, bool complete,
                                             std::string& text) {
  const std::size_t bytes = prepared_->tokenizer->piece(token).size();
  // Between structural tags any text will do, so it may be cut inside a token too.
  const bool free_text =
      complete && complete_at_[0] &&
      prepared_->params.guided_decoding->kind == GuidedDecoding::Kind::structural_tag;
  complete_at_ <<= bytes;
  complete_at_[0] = complete;
  for (std::size_t back = 1; free_text && back < std::min(bytes, complete_at_.size()); ++back) {
    complete_at_[back] = true;
  }

  const OutputText before = text_;
  const std::size_t start = text.size();
  const auto unreleased = [&] {
    return held_bytes_ + bytes - std::min(held_bytes_ + bytes, text.size() - start);
  };
  if (const std::string* stop = text_.push(token, may_stop, text)) {
    if (unreleased() < complete_at_.size() && complete_at_[unreleased()]) return stop;
    text_ = before;
    text.resize(start);
    text_.push(token, false, text);
  }
  held_bytes_ = unreleased();
  return nullptr;
}

void set_ending(SequenceOutput& output, Ending ending, TokenId last, const std::string* stop) {
  output.finish_reason = FinishReason::stop;
  if (stop) {
    output.stop_reason = *stop;
  } else if (ending == Ending::stop_token) {
    output.stop_reason = last;
  } else if (ending == Ending::length) {
    output.finish_reason = FinishReason::length;
  } else if (ending == Ending::none) {
    output.finish_reason = FinishReason::cancelled;
  }
}

}  // namespace tokendraw::engine
