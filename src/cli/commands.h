// The program's subcommands.
#pragma once

#include "cli/command.h"

namespace tokendraw::cli {

Command chat_command();
Command generate_command();
Command serve_command();
Command explain_command();
Command parameters_command();

// Describes the flags of the command that `serve` makes, since that has them all.
Command options_command(Command (*serve)());

}  // namespace tokendraw::cli
