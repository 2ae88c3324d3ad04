// What a chat template sees of a conversation. Call these under a jinja::Budget.
#pragma once

#include <span>

#include "chat/text_mask.h"
#include "text/jinja/value.h"
#include "tokendraw/chat.h"

namespace tokendraw::chat {

// The keys that a template reads beyond those that OpenAI's clients always send.
struct TemplateKeys {
  explicit TemplateKeys(std::string_view source);

  bool reasoning_content;
  bool thinking;  // gpt-oss's name for it.
  bool description;
  bool parameters;

  // When it gets a message's content as a list of parts, and not as a text.
  enum class Parts { never, with_images, always } parts = Parts::never;
};

jinja::Value text_part(std::string_view text);

// `defaults` is ChatSettings::chat_template_kwargs. Throws InvalidRequest or jinja::Error.
void set_variables(jinja::Dict& variables, const std::vector<ChatMessage>& messages,
                   const ChatOptions& options, std::string_view defaults, const TemplateKeys& keys,
                   const Tokenizer& tokenizer);

// Throws InvalidRequest("chat_template_kwargs") unless a template can take these. It brings its own
// Budget.
void check_variables(std::string_view json);

// Whether mask_texts() may change anything.
bool has_text_to_mask(const jinja::Dict& variables, const MaskRules& rules);

// Masks every text of the messages, the tools and the documents. The assistant's content keeps
// `assistant_markers`.
void mask_texts(jinja::Dict& variables, TextMask& mask,
                std::span<const std::string> assistant_markers);

}  // namespace tokendraw::chat
