// The commands of a chat, such as /set and /retry.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/chat/entries.h"
#include "cli/chat/session.h"

namespace tokendraw::cli {

// Returns false if it ends the chat. Throws InvalidRequest, or what the session throws.
bool run_slash_command(const ChatEntry& entry, ChatSession& session);

// A Completer: the commands, or after /set and /unset the names of the settings.
std::vector<std::string> slash_completions(std::string_view before_cursor);

}  // namespace tokendraw::cli
