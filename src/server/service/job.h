#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "server/service/metrics.h"
#include "server/service/refusal.h"
#include "tokendraw/engine.h"

namespace tokendraw::server {

// The tokens, logprobs and logits in an output.
std::size_t count_values(const Output& output);

// The requests of one call. Dropping it cancels those that have not finished.
//
// One thread at a time may take from it; cancel() is safe from any. Both ways of taking throw a
// Refusal if a request has failed.
class Job {
 public:
  struct Piece {
    std::size_t request = 0;  // Its place in the call.
    Output output;
  };

  Job(std::vector<Generation> generations, Spellings spellings, Metrics& metrics,
      std::size_t reserved_bytes);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  // Calls `notify`, from any thread, when there may be more to take, and never once this object is
  // gone. It must not block or call this object.
  void on_news(const std::function<void()>& notify);

  // What is new. It is empty until every request has passed its checks, so that no stream starts
  // for a call that will be refused.
  std::vector<Piece> take_news();

  // Each request's whole output, once all have finished.
  std::optional<std::vector<Output>> take_whole();

  // About how much memory the output holds that waits to be taken.
  std::size_t untaken_bytes();

  // What the service has set aside for its logits.
  std::size_t reserved_bytes() const { return reserved_bytes_; }

  // Whether all requests had finished at the last take.
  bool finished() const { return unfinished_ == 0; }

  // Ends the requests early, with what they have made so far.
  void cancel();

 private:
  struct Slot {
    Generation generation;
    std::optional<Output> untaken;
    bool checked = false;
  };

  void gather();

  std::vector<Slot> slots_;
  std::optional<Refusal> refusal_;
  Spellings spellings_;
  Metrics& metrics_;
  std::size_t reserved_bytes_;
  std::size_t unchecked_;
  std::size_t unfinished_;
};

}  // namespace tokendraw::server
