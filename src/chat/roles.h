// What a chat template does with each role, found by rendering.
#pragma once

#include <string_view>
#include <vector>

#include "tokendraw/chat.h"

namespace tokendraw::chat {

// Whether the template has a turn of its own for OpenAI's `developer`.
bool knows_developer(const ChatTemplate& chat_template, std::string_view source);

// Many templates take one system message only, so a developer's joins the one beside it.
std::vector<ChatMessage> developer_as_system(std::vector<ChatMessage> messages);

// Throws InvalidRequest if the template leaves a message out because of its role. The user's, the
// assistant's and the tools' messages, and with `takes_system` a first system message, are known to
// be rendered, so a chat of only those costs nothing here.
void refuse_dropped_roles(const ChatTemplate& chat_template,
                          const std::vector<ChatMessage>& messages, const ChatOptions& options,
                          bool takes_system);

}  // namespace tokendraw::chat
