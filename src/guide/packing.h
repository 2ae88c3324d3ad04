#pragma once

#include <xgrammar/compiler.h>

#include "guide/messages.h"

namespace tokendraw::guide {

// A compiled grammar as a reply from the worker, and back. unpack() throws std::runtime_error.
Message pack(const xgrammar::CompiledGrammar& grammar);
xgrammar::CompiledGrammar unpack(const Message& reply, const xgrammar::TokenizerInfo& tokenizer);

}  // namespace tokendraw::guide
