// What travels between the compiler and its worker, as parts of a message and back.
#pragma once

#include "guide/grammar/rules.h"
#include "guide/messages.h"
#include "guide/token_texts.h"

namespace tokendraw::guide {

Message pack(const TokenTexts& tokens);
TokenTexts unpack_tokens(Message message);

// Both ends are the same build, so a grammar's arrays travel as their bytes.
std::string pack(const Grammar& grammar);
Grammar unpack_grammar(std::string_view bytes);

}  // namespace tokendraw::guide
