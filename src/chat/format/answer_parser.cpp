#include "chat/format/answer_parser.h"

#include <utility>

namespace tokendraw::chat {
namespace {

using Kind = AnswerDelta::Kind;

bool is_whitespace(char byte) { return kWhitespace.find(byte) != kWhitespace.npos; }

}  // namespace

AnswerParser::AnswerParser(std::shared_ptr<const AnswerSyntax> syntax)
    : syntax_(std::move(syntax)), state_(State::start) {}

std::vector<AnswerDelta> AnswerParser::push(std::string_view text) {
  for (; !text.empty() && state_ != State::unread; text.remove_prefix(1)) step(text[0]);
  emit_content(text);
  std::erase_if(deltas_, [](const AnswerDelta& one) {
    return one.kind == Kind::arguments && one.text.empty();
  });
  return std::exchange(deltas_, {});
}

std::vector<AnswerDelta> AnswerParser::finish() {
  if (state_ == State::unread) return {};
  const AnswerFormat& format = syntax_->format;
  // The start of a marker is content, unless only a marker could stand there.
  if (!is_settled_ && syntax_->has_content && format.content_open.empty()) depart();
  if (state_ == State::content) {
    emit_content(held_);
    if (!finder_.found()) emit_content(finder_.held());
  }
  is_closed_ = is_closed_ && trim(held_).empty();
  state_ = State::unread;
  return push({});
}

void AnswerParser::step(char byte) {
  switch (state_) {
    case State::start:
      return read_start(byte);
    case State::content:
      return read_content(byte);
    case State::marker:
      return read_marker(byte);
    case State::name:
      return read_name(byte);
    case State::json:
      return read_json(byte);
    case State::key:
      return read_key(byte);
    case State::value_start:
    case State::value:
      return read_value(byte);
    case State::unread:
      return emit_content({&byte, 1});
  }
}

void AnswerParser::read_start(char byte) {
  const AnswerFormat& format = syntax_->format;
  if (is_whitespace(byte)) {
    if (!format.leading_space) held_ += byte;
    return;
  }
  state_ = State::marker;
  if (!format.content_open.empty()) expect(format.content_open, Then::content);
  if (!syntax_->tools.empty() && format.trigger.empty()) {
    for (const std::string& open : format.calls.opens) expect(open, Then::name);
  }
  read_marker(byte);
}

// Whitespace is held back, since that before a call belongs to the format.
void AnswerParser::read_content(char byte) {
  const AnswerFormat& format = syntax_->format;
  const std::size_t known = held_.size();
  finder_.push(byte, held_);
  const std::size_t solid = trim_end(std::string_view(held_).substr(known)).size();
  const std::size_t sure = format.trigger.empty() ? held_.size() : solid > 0 ? known + solid : 0;
  emit_content(std::string_view(held_).substr(0, sure));
  held_.erase(0, sure);
  if (!finder_.found() || format.trigger.empty()) return;
  held_ += format.trigger;
  expect(std::string_view(format.calls.opens[0]).substr(format.trigger.size()), Then::name);
}

// One marker may be the start of another, as a call's close often is of what comes between two.
void AnswerParser::read_marker(char byte) {
  held_ += byte;
  std::optional<Then> reached;
  std::size_t kept = 0;
  for (Expected& one : expected_) {
    const Scan scan = one.scanner.push(byte);
    if (scan == Scan::done) reached = one.then;
    if (scan == Scan::more) expected_[kept++] = one;
  }
  expected_.erase(expected_.begin() + static_cast<std::ptrdiff_t>(kept), expected_.end());
  if (reached) {
    if (*reached != Then::end) expected_.clear();
    enter(*reached);
  } else if (expected_.empty() && !(is_closed_ && is_whitespace(byte))) {
    depart();
  }
}

void AnswerParser::read_name(char byte) {
  const CallSyntax& calls = syntax_->format.calls;
  if (calls.fits_name(byte)) {
    word_ += byte;
    held_ += byte;
    return;
  }
  const auto tool = syntax_->tools.find(word_);
  if (tool == syntax_->tools.end()) {
    held_ += byte;
    return depart();
  }
  tool_ = &tool->second;
  for (const std::string& after_name : calls.after_names) expect(after_name, Then::arguments);
  step(byte);
}

void AnswerParser::read_json(char byte) {
  const bool is_json = syntax_->format.quote.empty();
  std::string json;
  const Scan scan = is_json ? json_.push(byte) : quoted_.push(byte, json);
  if (scan == Scan::failed) {
    held_ += byte;
    return depart();
  }
  delta(Kind::arguments) += is_json ? std::string_view(&byte, 1) : json;
  if (scan == Scan::more) return;
  const std::optional<ArgumentTags>& tags = syntax_->format.tags;
  tags ? expect(tags->after_value, Then::next_argument) : expect_more_calls();
}

void AnswerParser::read_key(char byte) {
  const ArgumentTags& tags = *syntax_->format.tags;
  if (!tags.before_string.starts_with(byte)) {
    word_ += byte;
    held_ += byte;
    return;
  }
  expect(tags.before_string, Then::string_value);
  if (tags.marks_types()) expect(tags.before_json, Then::json_value);
  read_marker(byte);
}

void AnswerParser::read_value(char byte) {
  const ArgumentTags& tags = *syntax_->format.tags;
  if (std::exchange(state_, State::value) == State::value_start &&
      (types_ & (byte == '['   ? kArrayValue
                 : byte == '{' ? kObjectValue
                               : 0)) != 0) {
    state_ = State::json;
    return read_json(byte);
  }
  std::string passed;
  finder_.push(byte, passed);
  for (const char next : passed) scalar_.push(next, delta(Kind::arguments));
  if (!finder_.found()) return;
  scalar_.finish(delta(Kind::arguments));
  expect(std::string_view(tags.after_value).substr(finder_.held().size()), Then::next_argument);
}

void AnswerParser::expect(std::string_view marker, Then then) {
  state_ = State::marker;
  if (marker.empty()) return enter(then);
  expected_.push_back({MarkerScanner(marker), then});
}

void AnswerParser::enter(Then then) {
  const AnswerFormat& format = syntax_->format;
  switch (then) {
    case Then::content:
      held_.clear();
      is_settled_ = true;
      finder_ = TextFinder(format.trigger.empty() ? format.content_close : format.trigger);
      state_ = State::content;
      break;
    case Then::next_call:
      end_call();
      is_closed_ = false;
      [[fallthrough]];
    case Then::name:
      is_settled_ = is_settled_ || !syntax_->resembles_calls;
      word_.clear();
      state_ = State::name;
      break;
    case Then::arguments:
      held_.clear();
      deltas_.push_back({Kind::call, calls_++, word_});
      is_settled_ = in_call_ = true;
      has_arguments_ = false;
      quoted_ = QuotedJsonReader(format.quote);
      state_ = State::json;
      if (format.tags) enter(Then::next_argument);
      break;
    case Then::key:
      word_.clear();
      state_ = State::key;
      break;
    case Then::string_value:
    case Then::json_value: {
      held_.clear();
      std::string& json = delta(Kind::arguments);
      json += std::exchange(has_arguments_, true) ? ", \"" : "{\"";
      for (const char byte : word_) append_escaped(byte, json);
      json += "\": ";
      types_ = then == Then::json_value     ? kAnyValue
               : format.tags->marks_types() ? kStringValue
                                            : tool_->of(word_);
      scalar_ = ScalarReader(types_, format.tags->python_words);
      finder_ = TextFinder(trim_end(format.tags->after_value));
      state_ = State::value_start;
      break;
    }
    case Then::next_argument:
      held_.clear();
      expect(format.tags->before_key, Then::key);
      expect_more_calls();
      break;
    case Then::end:
      held_.clear();
      end_call();
      is_closed_ = true;
      break;
  }
}

void AnswerParser::expect_more_calls() {
  const CallSyntax& calls = syntax_->format.calls;
  if (!calls.next.empty()) expect(calls.next, Then::next_call);
  expect(calls.close, Then::end);
}

void AnswerParser::end_call() {
  if (!std::exchange(in_call_, false)) return;
  if (syntax_->format.tags) delta(Kind::arguments) += has_arguments_ ? "}" : "{}";
  deltas_.push_back({Kind::call_end, calls_ - 1, {}});
}

// The text is not the marker that was expected. At the start of an answer that means content.
void AnswerParser::depart() {
  const std::string text = std::exchange(held_, {});
  expected_.clear();
  state_ = State::unread;
  is_closed_ = false;
  if (!is_settled_) enter(Then::content);
  for (const char byte : text) step(byte);
}

void AnswerParser::emit_content(std::string_view text) {
  if (!text.empty()) delta(Kind::content) += text;
}

std::string& AnswerParser::delta(Kind kind) {
  if (deltas_.empty() || deltas_.back().kind != kind) {
    deltas_.push_back({kind, kind == Kind::content ? 0 : calls_ - 1, {}});
  }
  return deltas_.back().text;
}

}  // namespace tokendraw::chat
