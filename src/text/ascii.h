// Letter case in names, keys and hosts, which no locale may change.
#pragma once

#include <string>
#include <string_view>

namespace tokendraw {

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& byte : lower) {
    if (byte >= 'A' && byte <= 'Z') byte += 'a' - 'A';
  }
  return lower;
}

}  // namespace tokendraw
