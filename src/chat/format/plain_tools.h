// Tools for a model whose template does not list them, or does not render calls and results.
#pragma once

#include <vector>

#include "chat/format/answer_format.h"
#include "tokendraw/chat.h"

namespace tokendraw::chat {

// Unless the format `lists_tools`, adds a description of `tools` to the system message, or to the
// first message of the user if there can be none; the template must then not be given them. Unless
// it `writes_calls`, turns calls and results into the assistant's and the user's text.
std::vector<ChatMessage> with_plain_tools(const AnswerFormat& format,
                                          std::vector<ChatMessage> messages,
                                          const std::vector<Tool>& tools);

}  // namespace tokendraw::chat
