#include "chat/image_marks.h"
#include "chat/prompt_maker.h"
#include "tokendraw/chat.h"
#include "tokendraw/error.h"

namespace tokendraw {

std::string ChatMessage::text() const {
  if (const auto* whole = std::get_if<std::string>(&content)) return *whole;
  std::string joined;
  for (const ContentPart& part : std::get<std::vector<ContentPart>>(content)) {
    if (!part.image) joined += part.text + '\n';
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
  std::vector<ChatMessage> marked = messages;
  if (!chat::take_images(marked).empty() && impl_->image_placeholder().empty()) {
    throw InvalidRequest("messages", "the chat template has no text for an image");
  }
  return impl_->render(marked, options);
}

std::vector<TokenId> ChatTemplate::encode(const std::vector<ChatMessage>& messages,
                                          const ChatOptions& options,
                                          bool add_special_tokens) const {
  std::vector<ChatMessage> marked = messages;
  chat::take_images(marked);
  return chat::only_tokens(impl_->make(marked, options, add_special_tokens));
}

}  // namespace tokendraw
