// Chat: a conversation becomes a request, through the model's Jinja chat template.
//
//   const ChatRequestBuilder chat(engine.tokenizer());
//   const Conversation conversation{.messages = {{"user", "Explain beam search"}}};
//   Generation generation = engine.submit(chat.build(conversation, {.max_tokens = 64}));
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tokendraw/request.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw {

/// One part of a message's content.
struct ContentPart {
  std::string text;
};

/// A call that the assistant made in an earlier turn.
struct ToolCall {
  /// What the tool's answer gives as its `tool_call_id`.
  std::string id;
  /// The function's name.
  std::string name;
  /// The text of a JSON object. The template gets it as a dict.
  std::string arguments = "{}";
};

/// One turn. The template sees `role` and `content`, and each other field that is not empty.
struct ChatMessage {
  /// Such as "system", "user", "assistant" or "tool".
  std::string role;
  /// A text, or its parts.
  std::variant<std::string, std::vector<ContentPart>> content;
  /// The speaker's or the tool's name.
  std::string name;
  /// What the assistant thought before it answered.
  std::string reasoning_content;
  /// The calls that the assistant made in this turn.
  std::vector<ToolCall> tool_calls;
  /// The call that a tool's message answers.
  std::string tool_call_id;

  /// The content as the template sees it: newlines join the parts.
  std::string text() const;
};

/// A function that the model may call.
struct Tool {
  /// What a call gives as its name.
  std::string name;
  /// Tells the model what the function is for.
  std::string description;
  /// The text of the arguments' JSON Schema. Empty is a function that takes none.
  std::string parameters;
  /// Refuses a schema that cannot be enforced in full, rather than warn of it.
  bool strict = false;
};

struct ChatOptions {
  /// Ends the prompt with the opening of the assistant's turn.
  bool add_generation_prompt = true;
  /// Empty, or a JSON object of further template variables, such as `tools`.
  std::string variables;
};

/// All that a chat prompt is made from.
struct Conversation {
  std::vector<ChatMessage> messages;
  ChatOptions options;
};

/// A Jinja chat template, rendered as transformers renders it. Safe to share between threads.
class ChatTemplate {
 public:
  /// Throws InvalidRequest("chat_template") if the source is empty or uses Jinja that is not
  /// supported. The tokenizer must outlive this object.
  ChatTemplate(std::string_view source, const Tokenizer& tokenizer);

  /// Throws InvalidRequest("messages") if the template refuses them or runs past its limits, and
  /// InvalidRequest("chat_template_kwargs") for bad variables.
  std::string render(const std::vector<ChatMessage>& messages,
                     const ChatOptions& options = {}) const;

  /// The rendered prompt's ids, with exactly one BOS if the template or the tokenizer supplies any.
  std::vector<TokenId> encode(const std::vector<ChatMessage>& messages,
                              const ChatOptions& options = {}) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// The way from a conversation to a request for the server, the command line and Python. Safe to
/// share between threads.
class ChatRequestBuilder {
 public:
  /// Uses the model's own template unless `chat_template` is given. A given one that cannot be used
  /// throws InvalidRequest. The model's own only sets problem(), since plain prompts do without it.
  /// The tokenizer must outlive this object.
  explicit ChatRequestBuilder(const Tokenizer& tokenizer, std::string_view chat_template = {});

  /// Why this model cannot chat, or empty if it can.
  const std::string& problem() const { return problem_; }

  /// Throws InvalidRequest("messages") if there is a problem().
  const ChatTemplate& chat_template() const;

  /// A request for the conversation's next turn. If `params.add_special_tokens` is false, its
  /// prompt is the template's text and no more. Throws InvalidRequest.
  Request build(const Conversation& conversation, SamplingParams params = {}) const;

 private:
  const Tokenizer& tokenizer_;
  std::optional<ChatTemplate> template_;
  std::string problem_;
};

}  // namespace tokendraw
