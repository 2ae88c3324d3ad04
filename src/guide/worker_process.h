// A running tokendraw-guide-worker. Reading a guide recurses and allocates as the guide asks, so
// only a process bounds it. It is spawned rather than forked: a fork would inherit other threads'
// locks and make the model's cache copy-on-write.
#pragma once

#include <sys/types.h>

#include <chrono>

#include "guide/compiler.h"

namespace tokendraw::guide {

class WorkerProcess {
 public:
  explicit WorkerProcess(const GuideLimits& limits);  // Throws std::system_error.
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();  // Kills it.

  int socket() const { return socket_; }

  // What it has used so far, or 0 if it has gone.
  std::chrono::nanoseconds cpu_time() const;

  // Kills it. Returns true if it had crashed or given up, rather than been ended from outside.
  bool end();

 private:
  int socket_ = -1;
  pid_t pid_ = 0;
};

}  // namespace tokendraw::guide
