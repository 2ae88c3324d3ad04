#include <utility>

#include "tokendraw/chat.h"
#include "tokendraw/error.h"

namespace tokendraw {

ChatRequestBuilder::ChatRequestBuilder(const Tokenizer& tokenizer, std::string_view chat_template)
    : tokenizer_(tokenizer) {
  if (!chat_template.empty()) {
    template_.emplace(chat_template, tokenizer);
  } else if (tokenizer.info().chat_template.empty()) {
    problem_ = "this model has no chat template";
  } else {
    try {
      template_.emplace(tokenizer.info().chat_template, tokenizer);
    } catch (const InvalidRequest& error) {
      problem_ = std::string("this model's chat template cannot be used (") + error.what() + ")";
    }
  }
}

const ChatTemplate& ChatRequestBuilder::chat_template() const {
  if (template_) return *template_;
  throw InvalidRequest(
      "messages", problem_ + "; send a prompt, or give --chat-template (chat_template in Python)");
}

Request ChatRequestBuilder::build(const Conversation& conversation, SamplingParams params) const {
  const auto& [messages, options] = conversation;
  std::vector<TokenId> prompt =
      params.add_special_tokens.value_or(true)
          ? chat_template().encode(messages, options)
          : tokenizer_.encode(chat_template().render(messages, options), false);
  return {.prompt = std::move(prompt), .params = std::move(params)};
}

}  // namespace tokendraw
