// The engine: continuous batching, the KV cache and speculative decoding, over any Model.
//
//   Engine engine(model, tokenizer);
//   Generation generation = engine.submit({.prompt = "Once", .params = {.max_tokens = 20}});
//   const Output output = generation.wait();  // Or next(), to stream it.
//
// load.h starts one from a model's name.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "tokendraw/guide_limits.h"
#include "tokendraw/model.h"
#include "tokendraw/request.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw {

/// Where a prefix that a request takes from another's cache may end.
enum class PrefixReuse {
  /// Every prompt is prefilled in full.
  off,
  /// After a whole message, prompt or answer, or at a multiple of 64 tokens. So cache hits do not
  /// tell one caller another's prompt, token by token.
  boundaries,
  /// At any token. For an engine with one caller.
  any,
};

/// Each value here has a row in src/options/table.cpp, which gives its range, and makes it a flag,
/// a YAML key and a Python keyword.
struct EngineOptions {
  /// The most requests that run at once.
  std::size_t max_batch_size = 64;

  /// The widest beam search. The model's `max_sequences` limits it too.
  std::size_t max_beam_width = kMaxBeamWidth;

  /// The most requests that wait. Beyond it, submit() throws Overloaded.
  std::size_t max_queue_size = 4096;

  /// The most prompt tokens in a step while other requests are decoding. Fewer make for shorter
  /// pauses in their streams, and a slower prefill.
  std::size_t max_prompt_chunk = 512;

  /// Tokens of ended requests that stay in the KV cache. Unset is the model's `idle_tokens`.
  std::optional<std::size_t> max_reusable_tokens;

  /// The most bytes of context and generation logits that one request returns.
  std::size_t max_logits_bytes = 512 << 20;

  /// The most draft tokens for a sequence in a step. 0 turns speculative decoding off.
  std::size_t max_draft_len = 255;

  /// The longest n-gram that prompt lookup matches, up to 16. 0 turns that drafter off.
  std::size_t ngram_draft_size = 4;

  /// A smaller model that drafts tokens for the target.
  std::shared_ptr<Model> draft_model;

  /// The draft model's tokenizer. Every id must have the same text as in the target's.
  std::shared_ptr<const Tokenizer> draft_tokenizer;

  /// The secret of engines that prefill for each other: see handover.h. Empty is off.
  std::string handover_key;

  /// Where a prefix that comes from the cache may end.
  PrefixReuse prefix_reuse = PrefixReuse::boundaries;

  /// The most host memory for prefixes that are parked outside the KV cache. The model's
  /// parking_limit() bounds it too, and 0 parks none.
  std::size_t prompt_cache_bytes = SIZE_MAX;

  /// Drafts up to `max_draft_len` tokens, whether or not that is measured to save time.
  bool fixed_draft_len = false;

  /// What a request's `guided_decoding` may cost.
  GuideLimits guides;

  /// What a prompt's images may cost.
  ImageLimits images;
};

/// The first five are present values, and the rest are totals since the engine started.
struct EngineStats {
  std::size_t waiting_requests = 0;
  std::size_t running_requests = 0;
  std::size_t cache_tokens_held = 0;      ///< In the KV cache, for unfinished requests.
  std::size_t cache_tokens_reusable = 0;  ///< In the KV cache only while there is room.
  std::size_t prompt_cache_bytes = 0;     ///< Of prefixes that are parked in host memory.
  std::uint64_t steps = 0;
  std::uint64_t prompt_tokens_read = 0;      ///< Prefilled by the model.
  std::uint64_t prompt_tokens_reused = 0;    ///< Found in the cache.
  std::uint64_t prompt_tokens_saved = 0;     ///< Put into hand-overs.
  std::uint64_t prompt_tokens_restored = 0;  ///< Taken from hand-overs.
  std::uint64_t generated_tokens = 0;
  std::uint64_t drafted_tokens = 0;
  std::uint64_t accepted_tokens = 0;  ///< Of those that were drafted.
  std::uint64_t preemptions = 0;
  double step_seconds = 0;
  double forward_seconds = 0;  ///< The model's part of step_seconds.
  double sampler_seconds = 0;  ///< The sampler's part of step_seconds.
  std::uint64_t encoded_images = 0;
};

/// The queue is full, the engine is closing, or a guide's worker process cannot run.
class Overloaded : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A submitted request, whose Output comes in chunks. Dropping it cancels the request. Every method
/// is thread-safe.
///
/// The first chunk comes once the request has passed every check, its grammar has compiled and its
/// hand-over has arrived; or else it holds the failure. The last has `finished` set. Chunks that
/// nobody has taken merge into one.
class Generation {
 public:
  struct Channel;

  explicit Generation(std::shared_ptr<Channel> channel);
  Generation(Generation&&) noexcept;
  Generation& operator=(Generation&&) noexcept;
  ~Generation();

  /// The output since the last call, if there is any. It does not wait.
  std::optional<Output> poll();

  /// Waits for the next chunk. Returns nothing once the last has been taken.
  std::optional<Output> next();

  /// Waits for the end, and returns all that was not yet taken.
  Output wait();

  /// Ends every sequence before the next forward pass.
  void cancel();

  /// Calls `notify`, from any thread, whenever poll() gains something to return, and at once if it
  /// has. It must not block or call this object.
  void on_news(std::function<void()> notify);

 private:
  std::shared_ptr<Channel> channel_;
};

/// Runs requests in one batch on its own thread. Every method is thread-safe.
class Engine {
 public:
  /// Throws std::invalid_argument for a bad option, such as a draft model with another vocabulary.
  Engine(std::shared_ptr<Model> model, std::shared_ptr<const Tokenizer> tokenizer,
         EngineOptions options = {});

  /// Cancels what is still running.
  ~Engine();

  /// Tokenizes and checks on the caller's thread. Throws InvalidRequest or Overloaded.
  Generation submit(Request request);

  /// Starts in the background what the first guide would otherwise wait for: a worker process, and
  /// an index of the vocabulary.
  void prepare_for_guides();

  EngineStats stats() const;
  const ModelLimits& limits() const;
  const Tokenizer& tokenizer() const;

  /// Null without a `handover_key`.
  const HandoverSeal* handover_seal() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
