// The settings of a chat that its user may change between turns, as flags or as commands.
#pragma once

#include <string>
#include <vector>

#include "cli/request_maker.h"

namespace tokendraw::cli {

struct ChatSetup {
  PromptSettings prompts;                // Its images go with the next message.
  std::vector<std::string> image_files;  // Named, and not yet read.
  bool probs = false;

  // The flags, which write to this object. Those whose results a chat cannot show have no group.
  Options flags();

  // As the flag of that name does, except that one guide replaces another. Throws InvalidRequest.
  void set(const std::string& name, const std::string& text);
  void unset(const std::string& name);

  // The names that set() takes.
  static std::vector<std::string> names();

  // One of them, in a line: its values, its meaning and its default. Throws InvalidRequest.
  static std::string describe(const std::string& name);

  // Reads `image_files`, and refuses what a chat cannot show. Throws InvalidRequest.
  void finish(const ImageLimits& limits);

  // With the logprobs that `probs` needs.
  SamplingParams params() const;
};

}  // namespace tokendraw::cli
