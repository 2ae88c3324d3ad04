#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tokendraw::cli {

inline constexpr int kFailureStatus = 1;
inline constexpr int kUsageStatus = 2;  // The fault is in the command line.

// A setting as data, so that a command line and a configuration file can both set it.
struct Flag {
  std::string name;        // With underscores. The command line takes hyphens too.
  std::string value_name;  // Empty for a switch, which is set to "true" or "false".
  std::string help;
  std::function<void(const std::string& text)> set;  // Once for each use. Throws InvalidRequest.
  bool on_by_default = false;                        // For a switch: help shows --no-NAME.
  std::string group;                                 // Its heading in the help.
  bool given = false;                                // On the command line.
};

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Flag> arguments;  // Positional. `run` checks for those that it needs.
  std::vector<Flag> flags;

  // Gets this command once its flags are set, and returns the exit status.
  std::function<int(const Command&)> run;

  void add(const std::string& group, std::vector<Flag> more);
};

// These make flags that write to `target`, which must outlive them.
Flag text_flag(std::string name, std::string value_name, std::string help, std::string& target);
Flag switch_flag(std::string name, std::string help, bool& target);
// The help shows the target's present value as the default, unless that is 0.
Flag count_flag(std::string name, std::string help, std::size_t& target, std::size_t least = 1,
                std::size_t most = 1 << 30);
// For a count that may be 0, and whose default is no number.
Flag unset_count_flag(std::string name, std::string help, std::size_t most,
                      std::function<void(std::size_t)> store);
Flag choice_flag(std::string name, std::vector<std::string> choices, std::string help,
                 std::string& target);

// Such as --top-p for top_p.
std::string flag_spelling(std::string_view name);

// Parses the command line and runs its command. Errors go to stderr.
int run_program(std::vector<Command> commands, int argc, char** argv);

}  // namespace tokendraw::cli
