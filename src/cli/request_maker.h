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
  std::optional<Draft> draft;
  std::optional<std::string> draft_text;

  bool wraps_in_chat() const { return chat || system; }
};

// One prompt, with the values that it has of its own.
struct Prompt {
  std::variant<std::string, std::vector<TokenId>, Conversation> content;
  SamplingParams params;
  std::optional<Draft> draft;
};

// The flags' values, then the model's.
std::vector<ParamSource> param_sources(const SamplingParams& flags,
                                       const SamplingParams& generation_config);

// Turns prompts into the engine's requests. Throws InvalidRequest.
class RequestMaker {
 public:
  // `engine` must outlive this.
  RequestMaker(PromptSettings settings, std::string_view chat_template,
               const StartedEngine& engine);

  Request make(Prompt prompt) const;

 private:
  PromptSettings settings_;
  ChatRequestBuilder chat_;
};

}  // namespace tokendraw::cli
