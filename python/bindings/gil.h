// Lets go of the GIL for a scope, in a way that is safe on a daemon thread at exit.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace tokendraw::python {

// Before 3.14, Python unwinds a daemon thread that asks for the GIL back at exit, which aborts the
// process from a destructor. Such a thread waits for the end instead.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace tokendraw::python
