// Chat: a conversation becomes a request, through the model's Jinja chat template, and the output
// becomes a reply of content, reasoning and tool calls.
//
//   const ChatRequestBuilder builder(engine.tokenizer());
//   const Conversation conversation{.messages = {{"user", "Explain beam search"}}};
//   ChatRequest chat = builder.build(conversation, {.max_tokens = 64});
//   const Output output = engine.submit(std::move(chat.request)).wait();
//   std::cout << chat.reader.read(output.outputs[0]).content;
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tokendraw/chat_settings.h"
#include "tokendraw/request.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw {

namespace chat {
class AnswerParser;
}

/// One part of a message's content: a text, or an image.
struct ContentPart {
  std::string text;
  std::optional<Image> image;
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

  /// The content without its images. Newlines join the parts.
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
  /// Refuses a schema that cannot be enforced in full, rather than note it in Output::warnings.
  bool strict = false;
};

/// Whether the model calls tools, and which. The prompt lists them all, whatever this says.
struct ToolChoice {
  enum class Mode {
    automatic,  ///< The model answers or calls, as it sees fit.
    none,       ///< It answers.
    required,   ///< It makes one call or more.
    function,   ///< It calls the one tool in `names`, once.
  };

  Mode mode = Mode::automatic;     ///< What the model may do.
  std::vector<std::string> names;  ///< The tools that it may call. Empty is all.
};

/// The values of ChatOptions::reasoning_effort.
inline constexpr std::array<std::string_view, 7> kReasoningEfforts = {
    "none", "minimal", "low", "medium", "high", "xhigh", "max"};

struct ChatOptions {
  /// Ends the prompt with the opening of the assistant's turn.
  bool add_generation_prompt = true;
  /// Empty, or a JSON object of further template variables, such as `enable_thinking`.
  std::string variables;
  /// Leaves the last message open, for the model to go on with. There is then no generation prompt.
  bool continue_final_message = false;
  /// The functions that the model is told of.
  std::vector<Tool> tools;
  /// Which of them it may or must call.
  ToolChoice tool_choice;
  /// False allows at most one call in a reply.
  bool parallel_tool_calls = true;
  /// Empty, or one of kReasoningEfforts. The template gets it, with an `enable_thinking` that is
  /// false for "none".
  std::string reasoning_effort;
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

  /// The same for `settings.chat_template`, with the settings' variables and special tokens.
  ChatTemplate(const Tokenizer& tokenizer, const ChatSettings& settings);

  /// Throws InvalidRequest("messages") if the template refuses them or runs past its limits, and
  /// InvalidRequest("chat_template_kwargs") for bad variables.
  std::string render(const std::vector<ChatMessage>& messages,
                     const ChatOptions& options = {}) const;

  /// The rendered prompt's ids. A special token's name in a message or a tool stays text. There is
  /// exactly one BOS if the template or the tokenizer supplies any; without `add_special_tokens`,
  /// there is what the template writes and no more.
  std::vector<TokenId> encode(const std::vector<ChatMessage>& messages,
                              const ChatOptions& options = {},
                              bool add_special_tokens = true) const;

 private:
  friend class ChatRequestBuilder;
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// A tool call in a reply, or in a stream what is new of one.
struct ToolCallDelta {
  std::size_t index = 0;  ///< The call's place in the reply, from 0. Calls never interleave.
  std::string id;         ///< In the call's first delta only.
  std::string name;       ///< Likewise, and whole.
  std::string arguments;  ///< Joined, they are the text of a JSON object.
};

/// `tool_calls` promises that every call is whole and fits its schema. A reply that is cut off in
/// or after a call ends with `length`.
enum class ChatFinishReason { stop, length, cancelled, tool_calls };

std::string_view to_string(ChatFinishReason reason);

/// What one sequence says: all of it, or in a stream what is new.
struct ChatReply {
  std::string reasoning_content;                  ///< What the model thought first.
  std::string content;                            ///< Its answer, without the calls.
  std::vector<ToolCallDelta> tool_calls;          ///< At most one entry for each call.
  std::optional<ChatFinishReason> finish_reason;  ///< Set once the sequence has finished.

  /// Appending every delta of a stream gives the unstreamed reply.
  void append(ChatReply&& delta);

  /// A whole reply as the assistant's message, for the next turn's history.
  ChatMessage message() const;
};

/// Reads the sequences of one request. One that is default-constructed finds no tool calls.
class ReplyReader {
 public:
  ReplyReader();
  /// For ChatRequestBuilder.
  explicit ReplyReader(chat::AnswerParser parser);
  ReplyReader(const ReplyReader& other);
  ReplyReader(ReplyReader&&) noexcept;
  ReplyReader& operator=(ReplyReader other) noexcept;
  ~ReplyReader();

  /// Takes a whole sequence, or each of its chunks in order; chunks of several sequences may
  /// alternate. Text that could begin a call is held back, so a delta may be empty.
  ChatReply read(const SequenceOutput& sequence);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// A conversation's next turn.
struct ChatRequest {
  /// For Engine::submit.
  Request request;
  /// For that request's outputs.
  ReplyReader reader;
};

/// The way from a conversation to a request for the server, the command line and Python. Safe to
/// share between threads.
class ChatRequestBuilder {
 public:
  /// Settings that cannot be used throw InvalidRequest. The model's own template only sets
  /// problem(), since plain prompts do without it. The tokenizer must outlive this object.
  explicit ChatRequestBuilder(const Tokenizer& tokenizer, ChatSettings settings = {});

  /// Why this model cannot chat, or empty if it can.
  const std::string& problem() const;

  /// Throws InvalidRequest("messages") if there is a problem().
  const ChatTemplate& chat_template() const;

  /// What the template writes for an image, such as "<image>". Empty if it knows no images.
  const std::string& image_placeholder() const;

  /// The prompt alone, as build() makes it. Throws InvalidRequest, for an image too.
  std::vector<TokenId> encode(const Conversation& conversation,
                              bool add_special_tokens = true) const;

  /// With tools, `params.guided_decoding` is for an answer that makes no call. Throws
  /// InvalidRequest.
  ChatRequest build(const Conversation& conversation, SamplingParams params = {}) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace tokendraw
