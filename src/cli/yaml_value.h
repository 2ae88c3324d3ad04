// A value of a YAML file, as the text that its flag takes.
#pragma once

#include <yaml-cpp/yaml.h>

#include <string>

#include "options/option.h"

namespace tokendraw::cli {

// YAML's other spellings become the flag's own: yes for true, 32_768 or 4e9 for a count, a choice
// in capitals, a mapping for JSON, and ~/ for the home folder. Throws InvalidRequest.
std::string flag_text(const YAML::Node& node, const Option& flag);

}  // namespace tokendraw::cli
