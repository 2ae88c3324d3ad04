#include "guide/worker_process.h"

#include <dlfcn.h>
#include <link.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <system_error>
#include <utility>

#include "guide/cpu_time.h"

namespace tokendraw::guide {

// The installed CMake package replaces this, in the program that links it, with its own worker.
__attribute__((weak)) const char* default_worker_path() { return TOKENDRAW_GUIDE_WORKER; }

namespace {

// Beside the program or the Python module that holds this code, if it is there.
std::string worker_path() {
  Dl_info unused;
  link_map* module = nullptr;
  dladdr1(reinterpret_cast<void*>(&worker_path), &unused, reinterpret_cast<void**>(&module),
          RTLD_DL_LINKMAP);
  const bool is_library = module != nullptr && module->l_name[0] != '\0';
  std::error_code ignored;
  const auto beside =
      std::filesystem::canonical(is_library ? module->l_name : "/proc/self/exe", ignored)
          .replace_filename("tokendraw-guide-worker");
  return beside.is_absolute() && std::filesystem::exists(beside, ignored) ? beside.string()
                                                                          : default_worker_path();
}

}  // namespace

WorkerProcess::WorkerProcess(const GuideLimits& limits) {
  std::string path = worker_path();
  std::string bytes = std::to_string(limits.compile_bytes);
  const std::array<char*, 3> arguments{path.data(), bytes.data(), nullptr};

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot open a socket pair");
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
  // In a group of its own, it outlasts a Ctrl-C after which the server finishes its requests.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawn(&pid_, path.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    throw std::system_error(error, std::generic_category(), "cannot start tokendraw-guide-worker");
  }
  socket_ = ends[0];
}

WorkerProcess::~WorkerProcess() {
  end();
  close(socket_);
}

std::chrono::nanoseconds WorkerProcess::cpu_time() const {
  clockid_t clock{};
  if (clock_getcpuclockid(pid_, &clock) != 0) return {};
  return guide::cpu_time(clock);
}

bool WorkerProcess::end() {
  const pid_t pid = std::exchange(pid_, 0);
  if (pid == 0) return false;
  kill(pid, SIGKILL);
  int status = SIGKILL;  // It stays so in a program that ignores SIGCHLD.
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  const int signal = WTERMSIG(status);
  return WIFEXITED(status) || signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS;
}

}  // namespace tokendraw::guide
