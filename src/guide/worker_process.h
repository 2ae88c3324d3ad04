#pragma once

#include <sys/types.h>

#include "guide/compiler.h"

namespace tokendraw::guide {

// A running tokendraw-guide-worker. Reading a guide recurses and allocates as the guide asks, so
// only a process bounds it. It is spawned rather than forked: a fork would
// inherit other threads' locks and make the model's cache copy-on-write.
class WorkerProcess {
 public:
  explicit WorkerProcess(const GuideLimits& limits);  // Throws std::system_error.
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();  // Kills it.

  int socket() const { return socket_; }

 private:
  int socket_ = -1;
  pid_t pid_ = 0;
};

}  // namespace tokendraw::guide
