// ChatSettings: how every chat with one model is turned into a prompt. See ChatRequestBuilder.
#pragma once

#include <string>

namespace tokendraw {

struct ChatSettings {
  /// Jinja source. Empty is the model's own.
  std::string chat_template;
  /// Empty, or a JSON object of template variables. A conversation's own take precedence.
  std::string chat_template_kwargs;
  /// How the model writes tool calls. Empty finds that out from the template.
  std::string tool_call_format;
  /// Makes a special token's name in a message that token, as transformers does. Whoever writes a
  /// message can then forge the turns of others.
  bool special_tokens_in_messages = false;
};

}  // namespace tokendraw
