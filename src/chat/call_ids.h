// The ids that tie a tool's result to its call.
#pragma once

#include <string>
#include <vector>

#include "tokendraw/chat.h"

namespace tokendraw::chat {

// "call_" and 24 random letters and digits.
std::string fresh_call_id();

// Gives every id nine letters and digits, as Mistral's templates demand. Equal ids stay equal,
// in later turns too.
void shorten_call_ids(std::vector<ChatMessage>& messages);

}  // namespace tokendraw::chat
