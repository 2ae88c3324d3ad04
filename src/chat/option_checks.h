// Checks for the rows of option_table() whose values only this layer knows.
#pragma once

#include "options/option.h"
#include "tokendraw/chat_settings.h"

namespace tokendraw::chat {

// `settings` are those that the table writes to.
void add_option_checks(Options& table, ChatSettings& settings);

}  // namespace tokendraw::chat
