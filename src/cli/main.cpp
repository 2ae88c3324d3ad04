#include "cli/commands.h"

int main(int argc, char** argv) {
  using namespace tokendraw::cli;
  return run_program({chat_command(), generate_command(), serve_command(), explain_command(),
                      parameters_command(), options_command(serve_command)},
                     argc, argv);
}
