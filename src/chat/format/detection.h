// Finds a model's AnswerFormat by rendering probe messages through its own chat template.
#pragma once

#include <string_view>

#include "chat/format/answer_format.h"
#include "tokendraw/chat.h"

namespace tokendraw::chat {

// `source` is that of `chat_template`. A `name` other than "auto" or "" is one of named_formats.h,
// and sets how calls are written; an unknown one throws InvalidRequest("tool_call_format"). Calls
// that cannot be read back only set the format's `problem`. It renders about ten short chats.
AnswerFormat detect_format(const ChatTemplate& chat_template, std::string_view source,
                           const Tokenizer& tokenizer, std::string_view name = "auto");

}  // namespace tokendraw::chat
