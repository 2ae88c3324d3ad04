#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "tokendraw/model.h"
#include "tokendraw/request.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw {

// Where a prefix that a request takes from another's cache may end.
enum class PrefixReuse {
  off,
  // After a whole message, prompt or answer, or at a multiple of 64 tokens. So the cache does not
  // tell one caller another's prompt, token by token.
  boundaries,
  any,  // For an engine with one caller.
};

struct EngineOptions {
  std::size_t max_batch_size = 64;                 // Requests that run at once.
  std::size_t max_beam_width = kMaxBeamWidth;      // The model's max_sequences limits it too.
  std::size_t max_queue_size = 4096;               // Requests that wait; more are Overloaded.
  std::size_t max_prompt_chunk = 512;              // Prompt tokens in a step that streams wait for.
  std::optional<std::size_t> max_reusable_tokens;  // In place of the model's idle_tokens.
  std::size_t max_logits_bytes = 512 << 20;        // Of the logits that one request returns.
  std::size_t max_draft_len = 255;   // Tokens drafted for a sequence in a step; 0 is none.
  std::size_t ngram_draft_size = 4;  // The longest n-gram to look up; 0 is no such drafter.
  std::shared_ptr<Model> draft_model;
  std::shared_ptr<const Tokenizer> draft_tokenizer;  // Must match the target's.
  std::string handover_key;  // Shared by engines that hand prompts over; empty is off.
  PrefixReuse prefix_reuse = PrefixReuse::boundaries;
  std::size_t prompt_cache_bytes = SIZE_MAX;  // For parked prefixes, if memory allows that much.
  bool fixed_draft_len = false;  // Drafts up to max_draft_len, whether or not that pays.
};

// Totals since the engine started, but for the first five.
struct EngineStats {
  std::size_t waiting_requests = 0;
  std::size_t running_requests = 0;
  std::size_t cache_tokens_held = 0;      // By requests.
  std::size_t cache_tokens_reusable = 0;  // Prefixes that are kept only while there is room.
  std::size_t prompt_cache_bytes = 0;     // Of prefixes that are parked outside the model's cache.
  std::uint64_t steps = 0;
  std::uint64_t prompt_tokens_read = 0;
  std::uint64_t prompt_tokens_reused = 0;
  std::uint64_t prompt_tokens_saved = 0;     // Into hand-overs,
  std::uint64_t prompt_tokens_restored = 0;  // and from them.
  std::uint64_t generated_tokens = 0;
  std::uint64_t drafted_tokens = 0;
  std::uint64_t accepted_tokens = 0;
  std::uint64_t preemptions = 0;
  double step_seconds = 0;
  double forward_seconds = 0;  // Part of step_seconds, as is the next.
  double sampler_seconds = 0;
};

// The queue is full, or the engine is closing.
class Overloaded : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A submitted request; dropping it cancels it. Every method is thread-safe.
//
// The first piece comes when the request has passed every check, its grammar's too, and has its
// hand-over; or with the failure. The last has `finished` set. Pieces that nobody has taken merge
// into one.
class Generation {
 public:
  struct Channel;

  explicit Generation(std::shared_ptr<Channel> channel);
  Generation(Generation&&) noexcept;
  Generation& operator=(Generation&&) noexcept;
  ~Generation();

  std::optional<Output> poll();  // What is new, if anything.
  std::optional<Output> next();  // Waits for news. Nothing once the last piece has been taken.
  Output wait();                 // Waits for the end, and returns all that was not yet taken.
  void cancel();

  // Calls `notify`, from any thread, whenever poll() gains something to return, and at once if it
  // has. It must not block or call this object.
  void on_news(std::function<void()> notify);

 private:
  std::shared_ptr<Channel> channel_;
};

// Runs requests in one batch on its own thread. Every method is thread-safe.
class Engine {
 public:
  // Throws std::invalid_argument for a bad option, such as a draft model with another vocabulary.
  Engine(std::shared_ptr<Model> model, std::shared_ptr<const Tokenizer> tokenizer,
         EngineOptions options = {});
  ~Engine();  // Cancels what is still running.

  // Tokenizes and checks on the caller's thread. Throws InvalidRequest or Overloaded.
  Generation submit(Request request);

  EngineStats stats() const;
  const ModelLimits& limits() const;
  const Tokenizer& tokenizer() const;
  const HandoverSeal* handover_seal() const;  // Null without a handover_key.

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
