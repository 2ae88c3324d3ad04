// The flags that shape a chat, for `generate` and `chat`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/request_maker.h"

namespace tokendraw::cli {

// An Option::set that keeps the text as it is.
inline auto store_in(std::optional<std::string>& target) {
  return [&target](const std::string& text) { target = text; };
}

// They write to their arguments, which must outlive them. The images are read later, once their
// limit is known.
Options chat_flags(PromptSettings& prompts, std::vector<std::string>& image_files);

}  // namespace tokendraw::cli
