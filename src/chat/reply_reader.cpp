#include <map>

#include "chat/call_ids.h"
#include "chat/format/answer_parser.h"
#include "tokendraw/chat.h"

namespace tokendraw {
namespace {

void add_call_delta(std::vector<ToolCallDelta>& calls, ToolCallDelta delta) {
  if (calls.empty() || calls.back().index != delta.index) {
    calls.push_back(std::move(delta));
  } else {
    calls.back().arguments += delta.arguments;
  }
}

}  // namespace

namespace chat {

// One sequence's answer.
class AnswerReader {
 public:
  explicit AnswerReader(AnswerParser parser) : parser_(std::move(parser)) {}

  ChatReply read(const SequenceOutput& sequence) {
    ChatReply reply{.reasoning_content = sequence.reasoning};
    add(parser_.push(sequence.text), reply);
    if (!sequence.finish_reason) return reply;
    add(parser_.finish(), reply);
    reply.finish_reason = ending(*sequence.finish_reason);
    return reply;
  }

 private:
  void add(std::vector<AnswerDelta> deltas, ChatReply& reply) {
    using Kind = AnswerDelta::Kind;
    for (auto& [kind, call, text] : deltas) {
      if (kind == Kind::content) {
        reply.content += text;
      } else if (kind == Kind::call) {
        has_call_ = true;
        add_call_delta(reply.tool_calls, {call, fresh_call_id(), std::move(text)});
      } else if (kind == Kind::arguments) {
        add_call_delta(reply.tool_calls, {.index = call, .arguments = std::move(text)});
      }
    }
  }

  ChatFinishReason ending(FinishReason reason) const {
    if (reason == FinishReason::cancelled) return ChatFinishReason::cancelled;
    if (reason == FinishReason::length) return ChatFinishReason::length;
    if (!has_call_) return ChatFinishReason::stop;
    // The guide allows no stop inside a call, unless the caller has taken it off the request.
    return parser_.ends_with_calls() ? ChatFinishReason::tool_calls : ChatFinishReason::length;
  }

  AnswerParser parser_;
  bool has_call_ = false;
};

}  // namespace chat

std::string_view to_string(ChatFinishReason reason) {
  switch (reason) {
    case ChatFinishReason::stop:
      return to_string(FinishReason::stop);
    case ChatFinishReason::length:
      return to_string(FinishReason::length);
    case ChatFinishReason::cancelled:
      return to_string(FinishReason::cancelled);
    case ChatFinishReason::tool_calls:
      break;
  }
  return "tool_calls";
}

void ChatReply::append(ChatReply&& delta) {
  reasoning_content += delta.reasoning_content;
  content += delta.content;
  for (ToolCallDelta& call : delta.tool_calls) add_call_delta(tool_calls, std::move(call));
  if (delta.finish_reason) finish_reason = delta.finish_reason;
}

ChatMessage ChatReply::message() const {
  ChatMessage result{
      .role = "assistant", .content = content, .reasoning_content = reasoning_content};
  for (const ToolCallDelta& call : tool_calls) {
    result.tool_calls.push_back({call.id, call.name, call.arguments});
  }
  return result;
}

struct ReplyReader::Impl {
  chat::AnswerParser parser;
  std::map<std::size_t, chat::AnswerReader> unfinished;  // By the sequence's index.
};

ReplyReader::ReplyReader() : ReplyReader(chat::AnswerParser()) {}
ReplyReader::ReplyReader(chat::AnswerParser parser)
    : impl_(std::make_unique<Impl>(Impl{std::move(parser)})) {}
ReplyReader::ReplyReader(const ReplyReader& other) : impl_(std::make_unique<Impl>(*other.impl_)) {}
ReplyReader::ReplyReader(ReplyReader&&) noexcept = default;
ReplyReader::~ReplyReader() = default;

ReplyReader& ReplyReader::operator=(ReplyReader other) noexcept {
  impl_ = std::move(other.impl_);
  return *this;
}

ChatReply ReplyReader::read(const SequenceOutput& sequence) {
  const auto answer = impl_->unfinished.try_emplace(sequence.index, impl_->parser).first;
  ChatReply reply = answer->second.read(sequence);
  if (reply.finish_reason) impl_->unfinished.erase(answer);
  return reply;
}

}  // namespace tokendraw
