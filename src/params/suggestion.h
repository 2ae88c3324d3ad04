// What a refusal says of a name that is not known: a flag, a command, a key, a field or a keyword.
//
//   throw InvalidRequest(name, "is not a known field" + did_you_mean(name, fields));
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tokendraw {

// Without case or separators, so that topK, top-k and --top_k are all one.
std::string folded(std::string_view name);

// "; did you mean X?" if `name` is near X, begins it, or is another engine's word for it, and
// otherwise empty. `spell` writes X as the user would type it.
std::string did_you_mean(std::string_view name, std::span<const std::string_view> known,
                         std::string (*spell)(std::string_view) = nullptr);

// The known name that `name` is a slip of the keys away from, or another engine's word for; or
// empty. For where unknown names are welcome, as among a table's columns.
std::string_view misspelt_name(std::string_view name, std::span<const std::string_view> known);

}  // namespace tokendraw
