#include "cli/wakeup.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace tokendraw::cli {
namespace {

int wake_counter = -1;
std::atomic<int> caught_signal = 0;

void on_interrupt(int signal) {
  const int saved_errno = errno;
  if (caught_signal != SIGTERM) caught_signal = signal;
  wake();
  errno = saved_errno;
}

}  // namespace

void catch_interrupts(bool only_once) {
  wake_counter = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (wake_counter < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  struct sigaction action{};
  action.sa_handler = on_interrupt;
  for (const int signal : {SIGINT, SIGTERM}) {
    action.sa_flags = SA_RESTART | (only_once || signal == SIGTERM ? SA_RESETHAND : 0);
    struct sigaction inherited{};
    sigaction(signal, nullptr, &inherited);
    // A shell has its background jobs ignore Ctrl-C.
    if (inherited.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
}

bool interrupted() { return caught_signal != 0; }

bool dismiss_ctrl_c() {
  int expected = SIGINT;
  return caught_signal.compare_exchange_strong(expected, 0);
}

void exit_if_interrupted() {
  if (!interrupted()) return;
  std::signal(caught_signal, SIG_DFL);
  std::raise(caught_signal);
}

void wake() { eventfd_write(wake_counter, 1); }

bool sleep_until_woken(int descriptor) {
  std::array<pollfd, 2> watched{{{wake_counter, POLLIN, 0}, {descriptor, POLLIN, 0}}};
  poll(watched.data(), watched.size(), -1);
  eventfd_t count = 0;
  eventfd_read(wake_counter, &count);
  return watched[1].revents != 0;
}

}  // namespace tokendraw::cli
