#include "cli/request_maker.h"

#include <utility>

#include "tokendraw/error.h"

namespace tokendraw::cli {

std::vector<ParamSource> param_sources(const SamplingParams& flags,
                                       const SamplingParams& generation_config) {
  return {{"command line", flags}, {"generation_config.json", generation_config}};
}

ChatMessage user_message(std::string text, const std::vector<Image>& images) {
  std::vector<ContentPart> parts;
  parts.reserve(images.size() + 1);
  for (const Image& image : images) parts.push_back({.image = image});
  parts.push_back({std::move(text)});
  return {"user", std::move(parts)};
}

RequestMaker::RequestMaker(PromptSettings settings, const ChatSettings& chat,
                           const StartedEngine& engine)
    : settings_(std::move(settings)), chat_(engine.engine->tokenizer(), chat) {
  settings_.params = merge(param_sources(settings_.params, engine.generation_config));
  if (settings_.draft_text) {
    settings_.draft = {engine.engine->tokenizer().encode(*settings_.draft_text, false)};
  }
  // Fail once, rather than for each line of a batch.
  if (settings_.wraps_in_chat()) chat_.chat_template();
}

MadeRequest RequestMaker::make(Prompt prompt) const {
  if (auto* text = std::get_if<std::string>(&prompt.content); text && settings_.wraps_in_chat()) {
    prompt.content = std::vector{user_message(std::move(*text), settings_.images)};
  } else if (!settings_.images.empty()) {
    throw InvalidRequest("image",
                         "is for a prompt that is a text; put an image in a message as a part");
  }
  MadeRequest made{{.params = prompt.params.over(settings_.params)}};
  Request& request = made.request;
  if (auto* messages = std::get_if<std::vector<ChatMessage>>(&prompt.content)) {
    const std::string& role = messages->front().role;
    if (settings_.system && role != "system" && role != "developer") {
      messages->insert(messages->begin(), {"system", *settings_.system});
    }
    ChatRequest chat =
        chat_.build({std::move(*messages), prompt.chat_options.value_or(settings_.chat_options)},
                    std::move(request.params));
    made = {std::move(chat.request), std::move(chat.reader)};
  } else if (auto* ids = std::get_if<std::vector<TokenId>>(&prompt.content)) {
    if (settings_.wraps_in_chat()) throw InvalidRequest("prompt", "must be text for a chat");
    request.prompt = std::move(*ids);
  } else {
    request.prompt = std::get<std::string>(std::move(prompt.content));
  }
  request.draft = std::move(prompt.draft);
  if (!request.draft) request.draft = settings_.draft;
  return made;
}

}  // namespace tokendraw::cli
