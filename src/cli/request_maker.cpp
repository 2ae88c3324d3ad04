#include "cli/request_maker.h"

#include <utility>

#include "tokendraw/error.h"

namespace tokendraw::cli {

std::vector<ParamSource> param_sources(const SamplingParams& flags,
                                       const SamplingParams& generation_config) {
  return {{"command line", flags}, {"generation_config.json", generation_config}};
}

RequestMaker::RequestMaker(PromptSettings settings, std::string_view chat_template,
                           const StartedEngine& engine)
    : settings_(std::move(settings)), chat_(engine.engine->tokenizer(), chat_template) {
  settings_.params = merge(param_sources(settings_.params, engine.generation_config));
  if (settings_.draft_text) {
    settings_.draft = {engine.engine->tokenizer().encode(*settings_.draft_text, false)};
  }
  // Fail once, rather than for each line of a batch.
  if (settings_.wraps_in_chat()) chat_.chat_template();
}

Request RequestMaker::make(Prompt prompt) const {
  if (auto* text = std::get_if<std::string>(&prompt.content); text && settings_.wraps_in_chat()) {
    prompt.content = Conversation{.messages = {{"user", std::move(*text)}}};
  }
  Request request{.params = prompt.params.over(settings_.params)};
  if (auto* conversation = std::get_if<Conversation>(&prompt.content)) {
    std::vector<ChatMessage>& messages = conversation->messages;
    if (settings_.system && messages.front().role != "system") {
      messages.insert(messages.begin(), {"system", *settings_.system});
    }
    request = chat_.build(*conversation, std::move(request.params));
  } else if (auto* ids = std::get_if<std::vector<TokenId>>(&prompt.content)) {
    if (settings_.wraps_in_chat()) throw InvalidRequest("prompt", "must be text for a chat");
    request.prompt = std::move(*ids);
  } else {
    request.prompt = std::get<std::string>(std::move(prompt.content));
  }
  request.draft = std::move(prompt.draft);
  if (!request.draft) request.draft = settings_.draft;
  return request;
}

}  // namespace tokendraw::cli
