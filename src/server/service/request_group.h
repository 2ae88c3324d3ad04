// The engine's requests for one call, whose output is taken in chunks or whole.
#pragma once

#include "server/service/api_error.h"
#include "server/service/memory_budget.h"
#include "server/service/metrics.h"
#include "tokendraw/engine.h"

namespace tokendraw::server {

// The tokens, logprobs and logits in an output: a measure of its memory, and of its rendering.
std::size_t count_values(const Output& output);

// Dropping it cancels the requests that have not finished.
//
// One thread at a time may take from it; cancel() is safe from any. Both ways of taking throw an
// ApiError if a request has failed.
class RequestGroup {
 public:
  struct Chunk {
    std::size_t request = 0;  // Its place in the call.
    Output output;
  };

  RequestGroup(std::vector<Generation> generations, FieldAliases aliases, Metrics& metrics,
               Reservation logits);
  RequestGroup(const RequestGroup&) = delete;
  RequestGroup& operator=(const RequestGroup&) = delete;
  ~RequestGroup();

  // Calls `notify`, from any thread, when there may be more to take, and never once this object is
  // gone. It must not block or call this object.
  void on_output(const std::function<void()>& notify);

  // What is new. It is empty until every request has passed its checks, so that no stream starts
  // for a call that will be refused.
  std::vector<Chunk> take_chunks();

  // Each request's whole output, once all have finished.
  std::optional<std::vector<Output>> take_whole();

  // About how much memory the output holds that waits to be taken.
  std::size_t untaken_bytes();

  // What the service has set aside for its logits.
  std::size_t reserved_bytes() const { return logits_.bytes(); }

  // Keeps a further reservation for as long as the group lives.
  void keep(Reservation reservation) { kept_ = std::move(reservation); }

  // Whether all requests had finished at the last take.
  bool finished() const { return unfinished_ == 0; }

  // Ends the requests early, with what they have made so far.
  void cancel();

 private:
  struct Member {
    Generation generation;
    std::optional<Output> untaken;
    bool checked = false;  // Its first chunk has come, so the engine has accepted it.
  };

  void gather();

  Reservation logits_;
  Reservation kept_;
  std::vector<Member> members_;
  std::optional<ApiError> error_;
  FieldAliases aliases_;
  Metrics& metrics_;
  std::size_t unchecked_;
  std::size_t unfinished_;
};

}  // namespace tokendraw::server
