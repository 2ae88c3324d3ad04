// The `tokendraw` program. Each command is data: its flags, which write to its settings, and a
// function to run once they are set. parser.cpp reads the command line into them.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "options/option.h"

namespace tokendraw::cli {

inline constexpr int kFailureStatus = 1;
inline constexpr int kUsageStatus = 2;  // The fault is in the command line.

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  Options arguments;  // Positional. `run` checks for those that it needs.
  Options flags;

  // Gets this command once its flags are set, and returns the exit status.
  std::function<int(const Command&)> run;

  std::set<std::string> given;  // The names of the arguments and flags on the command line.
};

// Such as --top-p for top_p.
std::string flag_spelling(std::string_view name);

// Parses the command line and runs its command. Errors go to stderr.
int run_program(std::vector<Command> commands, int argc, char** argv);

}  // namespace tokendraw::cli
