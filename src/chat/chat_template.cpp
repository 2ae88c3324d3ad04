#include "chat/prompt_maker.h"
#include "tokendraw/chat.h"

namespace tokendraw {

std::string ChatMessage::text() const {
  if (const auto* whole = std::get_if<std::string>(&content)) return *whole;
  std::string joined;
  for (const ContentPart& part : std::get<std::vector<ContentPart>>(content)) {
    joined += part.text + '\n';
  }
  if (!joined.empty()) joined.pop_back();
  return joined;
}

ChatTemplate::ChatTemplate(std::string_view source, const Tokenizer& tokenizer)
    : ChatTemplate(tokenizer, {.chat_template = std::string(source)}) {}

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer, const ChatSettings& settings)
    : impl_(std::make_shared<const Impl>(tokenizer, settings)) {}

std::string ChatTemplate::render(const std::vector<ChatMessage>& messages,
                                 const ChatOptions& options) const {
  return impl_->render(messages, options);
}

std::vector<TokenId> ChatTemplate::encode(const std::vector<ChatMessage>& messages,
                                          const ChatOptions& options,
                                          bool add_special_tokens) const {
  return impl_->make(messages, options, add_special_tokens).tokens;
}

}  // namespace tokendraw
