// The YAML file of `tokendraw serve`. Its keys are the flags' names, and two sections of
// trtllm-serve's.
#pragma once

#include <string>

#include "cli/command.h"

namespace tokendraw::cli {

// The flags under this heading are about the file, and so are no keys in it.
inline constexpr const char* kConfigGroup = "CONFIGURATION";

// Sets, from a YAML file, each of the command's flags that the command line did not give. Throws
// InvalidRequest, which names the file and the line.
void apply_config_file(const std::string& path, const Command& command);

}  // namespace tokendraw::cli
