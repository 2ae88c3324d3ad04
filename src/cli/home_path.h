// For a path that no shell has seen, as in a YAML file or a chat's command.
#pragma once

#include <cstdlib>
#include <string>

namespace tokendraw::cli {

// Puts the home folder in place of the ~ of a leading ~/.
inline std::string expand_home(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && path.starts_with("~/") ? home + path.substr(1) : path;
}

}  // namespace tokendraw::cli
