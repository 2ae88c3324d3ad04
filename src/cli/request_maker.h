// Joins a prompt with what the flags say of every prompt, into the engine's request.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/engine_flags.h"
#include "tokendraw/chat.h"
#include "tokendraw/explain.h"

namespace tokendraw::cli {

// What the flags say of every prompt.
struct PromptSettings {
  SamplingParams params;
  bool chat = false;
  std::optional<std::string> system;
  std::vector<Image> images;  // They come before each prompt's text.
  ChatOptions chat_options;
  std::optional<Draft> draft;
  std::optional<std::string> draft_text;

  bool wraps_in_chat() const {
    return chat || system || !images.empty() || !chat_options.tools.empty();
  }
};

// One prompt, with the values that it has of its own.
struct Prompt {
  std::variant<std::string, std::vector<TokenId>, std::vector<ChatMessage>> content;
  SamplingParams params;
  std::optional<Draft> draft;
  std::optional<ChatOptions> chat_options;  // In place of the flags'.
};

struct MadeRequest {
  Request request;
  std::optional<ReplyReader> reader;  // A chat's.
};

// The flags' values, then the model's.
std::vector<ParamSource> param_sources(const SamplingParams& flags,
                                       const SamplingParams& generation_config);

// The images come before the text.
ChatMessage user_message(std::string text, const std::vector<Image>& images);

// Its methods throw InvalidRequest.
class RequestMaker {
 public:
  // `engine` must outlive this.
  RequestMaker(PromptSettings settings, const ChatSettings& chat, const StartedEngine& engine);

  const PromptSettings& settings() const { return settings_; }

  MadeRequest make(Prompt prompt) const;

 private:
  PromptSettings settings_;
  ChatRequestBuilder chat_;
};

}  // namespace tokendraw::cli
