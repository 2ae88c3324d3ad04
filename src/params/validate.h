// The check of token ids, which parameters, prompts and drafts share.
#pragma once

#include <span>
#include <string_view>

#include "tokendraw/types.h"

namespace tokendraw {

// Throws InvalidRequest, naming `field`, if an id is outside the vocabulary.
void check_ids(std::string_view field, std::span<const TokenId> ids, std::size_t vocab_size);

}  // namespace tokendraw
