// Lets the main thread sleep until the engine has output, there is input, or the user interrupts.
#pragma once

namespace tokendraw::cli {

// For a caller to leave a wait by, once interrupted().
struct Interrupted {};

// From now on the first SIGINT or SIGTERM only sets interrupted(). A second ends the process,
// but without `only_once` no SIGINT does.
void catch_interrupts(bool only_once = true);

bool interrupted();

// Whether SIGINT is what set interrupted(), which it then clears.
bool dismiss_ctrl_c();

// Ends the process by the signal that was caught, if any, so that a shell's loop stops too.
void exit_if_interrupted();

// Safe from any thread.
void wake();

// Returns after a wake() or an interrupt, or with true when `descriptor` can be read.
bool sleep_until_woken(int descriptor = -1);

}  // namespace tokendraw::cli
