#include "engine/sequence_text.h"

#include <algorithm>
#include <utility>

#include "engine/reasoning.h"

namespace tokendraw::engine {

SequenceText::SequenceText(const PreparedRequest& prepared)
    : prepared_(&prepared),
      answer_{.text = {*prepared.tokenizer, prepared.params, prepared.healed_bytes()}},
      cursor_(prepared.reasoning ? prepared.reasoning->start : ReasoningCursor()) {}

const std::string* SequenceText::push(TokenId token, Ending ending, const Completes& completes,
                                      SequenceOutput& output) {
  const SamplingParams& params = prepared_->params;
  ++length_;
  token_text_.clear();
  const std::string* stop = nullptr;
  if (ending != Ending::eos && ending != Ending::stop_token) {
    stop = push_token(token, completes, output);
  } else if (cursor_.is_reasoning()) {
    ++output.reasoning_tokens;
  } else if (params.include_stop_str_in_output == true && !params.guided_decoding &&
             !answer_.stop) {  // After a guided answer, its text would break it.
    if (!is_answering() && !is_undecided()) answer_.text.skip(0);
    output.text += std::exchange(answer_.undecided, {});
    answer_.text.push(token, false, output.text);
    token_text_ = answer_.text.token_text();
  }
  if (ending != Ending::none) {
    finish(output);
    if (!stop) stop = answer_.stop;
  }
  if (params.detokenize == false) {
    output.text.clear();
    output.reasoning.clear();
    token_text_.clear();
  }
  return stop;
}

bool SequenceText::asks_grammar(TokenId token) const {
  bool asks = false;
  SequenceOutput unused;
  if (needs_grammar())
    SequenceText(*this).push(token, Ending::none, [&] { return asks = true; }, unused);
  return asks;
}

void SequenceText::finish(SequenceOutput& output) {
  if (std::exchange(finished_, true) || prepared_->params.detokenize == false) return;
  reasoning_utf8_.push(held_reasoning_, output.reasoning);
  reasoning_utf8_.finish(output.reasoning);
  output.text += answer_.undecided;
  answer_.text.finish(output.text);
}

const std::string* SequenceText::push_token(TokenId token, const Completes& completes,
                                            SequenceOutput& output) {
  if (is_answering()) return push_answer(token, completes, output.text);
  const bool was_undecided = is_undecided();
  const std::string_view piece = prepared_->tokenizer->piece(token);
  const ReasoningCursor::Parts parts = cursor_.push(piece);
  if (was_undecided && parts.reasoning.empty() && (is_undecided() || is_answering())) {
    if (!answer_.stop) answer_.stop = push_answer(token, completes, answer_.undecided);
    if (is_undecided()) return nullptr;
    output.text += std::exchange(answer_.undecided, {});
    return answer_.stop;
  }

  if (was_undecided) {
    answer_.text.restart();
    answer_ = {.text = std::move(answer_.text)};
  }
  push_reasoning(token, parts.reasoning, output.reasoning);
  const std::int64_t reasoning_tokens = length_ - (parts.answer.empty() ? 0 : 1);
  output.reasoning_tokens += reasoning_tokens - std::exchange(reasoning_tokens_, reasoning_tokens);
  if (parts.answer.empty()) {
    token_utf8_.push(piece.substr(length_ == 1 ? prepared_->healed_bytes() : 0), token_text_);
    return nullptr;
  }
  answer_.text.skip(piece.size() - parts.answer.size());
  return push_answer(token, completes, output.text);
}

void SequenceText::push_reasoning(TokenId token, std::string_view bytes, std::string& reasoning) {
  if (bytes.empty()) return;
  const bool closes = !cursor_.is_reasoning();
  const std::size_t marker = closes ? prepared_->reasoning->close.size() : cursor_.matched();
  if (marker == 0 && prepared_->params.skip_special_tokens != false &&
      prepared_->tokenizer->is_special(token)) {
    bytes = {};
  }
  held_reasoning_ += bytes;
  std::size_t end = held_reasoning_.size() - marker;
  const std::size_t least = end - std::min(end, ReasoningCursor::kMostBreaks);
  while (end > least && held_reasoning_[end - 1] == '\n') --end;
  reasoning_utf8_.push(std::string_view(held_reasoning_).substr(0, end), reasoning);
  held_reasoning_.erase(0, closes ? std::string::npos : end);
  if (closes) reasoning_utf8_.finish(reasoning);
}

const std::string* SequenceText::push_answer(TokenId token, const Completes& completes,
                                             std::string& text) {
  const bool may_stop = length_ >= prepared_->params.min_tokens.value_or(0);
  const std::string* stop = needs_grammar() ? push_guided(token, may_stop, completes, text)
                                            : answer_.text.push(token, may_stop, text);
  token_text_ = answer_.text.token_text();
  return stop;
}

const std::string* SequenceText::push_guided(TokenId token, bool may_stop,
                                             const Completes& completes, std::string& text) {
  const std::size_t bytes = prepared_->tokenizer->piece(token).size();
  const bool has_tags =
      prepared_->params.guided_decoding->kind == GuidedDecoding::Kind::structural_tag;
  answer_.free_bytes = has_tags && answer_.complete_at[0] ? bytes : 0;
  answer_.complete_at <<= bytes;

  const OutputText before = answer_.text;
  const std::size_t start = text.size();
  const std::size_t held = answer_.held_bytes + bytes;
  const auto unreleased = [&] { return held - std::min(held, text.size() - start); };
  if (const std::string* stop = answer_.text.push(token, may_stop, text)) {
    note_completeness(completes());
    if (unreleased() < answer_.complete_at.size() && answer_.complete_at[unreleased()]) return stop;
    answer_.text = before;
    text.resize(start);
    answer_.text.push(token, false, text);
  }
  answer_.held_bytes = unreleased();
  return nullptr;
}

void SequenceText::note_completeness(bool complete) {
  answer_.complete_at[0] = complete;
  // Between structural tags any text will do, so it may be cut inside a token too.
  const std::size_t end = complete ? std::min(answer_.free_bytes, answer_.complete_at.size()) : 0;
  for (std::size_t back = 1; back < end; ++back) answer_.complete_at[back] = true;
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
