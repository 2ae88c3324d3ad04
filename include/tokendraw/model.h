// Model: the forward pass and KV cache that an Engine drives. load_model() gives one over
// llama.cpp. For another back end, implement limits(), forward(), share() and truncate(). One
// with a sliding window or recurrent state also has resumable(), checkpoint() and resume().
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tokendraw/image_encoder.h"
#include "tokendraw/types.h"

namespace tokendraw {

/// Names a sequence in a model's KV cache: 0 to max_sequences - 1.
using SequenceId = std::int32_t;

struct ModelLimits {
  std::size_t vocab_size = 0;        ///< The length of a row of logits.
  std::size_t max_seq_len = 0;       ///< Tokens in one sequence, prompt included.
  std::size_t cache_tokens = 0;      ///< Tokens in all sequences; a shared one counts once.
  std::size_t max_sequences = 0;     ///< Beams and cached prefixes count too.
  std::size_t max_batch_tokens = 0;  ///< Tokens in one forward pass.
  std::size_t idle_tokens = 2048;    ///< That can stay cached while idle, at little cost to a pass.
  std::size_t idle_sequences = 64;   ///< That can stay cached while idle, at little cost in memory.
  bool has_checkpoints = false;      ///< Whether checkpoint() and resume() work.
  bool is_recurrent = false;         ///< Without a checkpoint, not even a draft can be taken back.
};

struct BatchToken {
  TokenId token = 0;
  std::int32_t position = 0;  ///< Its index. A sequence's tokens come in order, after those cached.
  SequenceId sequence = 0;
  bool wants_logits = false;
};

/// What the saved state of a sequence looks like.
struct StateFormat {
  std::string identity;  ///< Equal only between models that can take each other's states.
  std::size_t fixed_bytes = 0;
  std::size_t token_bytes = 0;
  std::size_t window = 0;              ///< Up to this many of the last tokens take more:
  std::size_t window_token_bytes = 0;  ///< this much each.

  /// The size of a state. With a window, one may be smaller.
  std::size_t bytes(std::size_t tokens) const {
    return fixed_bytes + tokens * token_bytes + std::min(tokens, window) * window_token_bytes;
  }
};

/// A forward pass and its cache. One thread uses it at a time.
class Model {
 public:
  virtual ~Model() = default;

  virtual const ModelLimits& limits() const = 0;

  /// Adds the tokens to the cache, and returns a float32 row for each that wants logits, in batch
  /// order, valid until the next forward(). Returns nothing, with the cache as it was, if they do
  /// not fit. Throws std::runtime_error on any other failure.
  virtual std::optional<LogitsView> forward(std::span<const BatchToken> batch) = 0;

  /// Makes `to`, which is empty, share the first `length` tokens of `from`.
  virtual void share(SequenceId from, SequenceId to, std::size_t length) = 0;

  /// Keeps the first `length` tokens of a sequence; 0 frees it.
  virtual void truncate(SequenceId sequence, std::size_t length) = 0;

  /// Null unless the model reads images. It lives as long as the model.
  virtual ImageEncoder* image_encoder() { return nullptr; }

  /// As forward(), for a batch that has negative ids: `images` has the token for each, in order.
  /// The engine still counts in tokens, so a model that gives a tile fewer positions keeps its own.
  virtual std::optional<LogitsView> forward_with_images(
      std::span<const BatchToken> /*batch*/, std::span<const ImageToken* const> /*images*/) {
    throw std::runtime_error("this model reads no images");
  }

  // The next three are for a model that forgets: a sliding window drops old tokens, and recurrent
  // state is overwritten by each new one. share(), truncate() and unpark() still end at any length,
  // but the engine runs a sequence only from one that is resumable(), or after resume().

  /// The most tokens, up to `length`, after which a sequence could go on if it were cut or shared
  /// there. Any call but this may lower the answer, except at the sequence's end.
  virtual std::size_t resumable(SequenceId /*sequence*/, std::size_t length) { return length; }

  /// What the model may forget of a sequence that is not empty and can go on.
  virtual std::string checkpoint(SequenceId /*sequence*/) { refuse_state(); }

  /// Lets a sequence go on, from a checkpoint of any sequence that had the same tokens. After a
  /// failure, which throws, it still has its tokens.
  virtual void resume(SequenceId /*sequence*/, std::string_view /*checkpoint*/) { refuse_state(); }

  // The next three let an engine park idle prefixes in host memory, where no pass pays for them.
  // `spare` is an empty sequence, and is left so. A failure throws, with the cache as it was.

  /// The most bytes to keep parked, now that `parked` are. With 0 the other two are never called.
  virtual std::size_t parking_limit(std::size_t /*parked*/) { return 0; }

  /// The state of a sequence's tokens from `begin` up to `end`.
  virtual std::string park(SequenceId /*sequence*/, std::size_t /*begin*/, std::size_t /*end*/,
                           SequenceId /*spare*/) {
    refuse_state();
  }

  /// Extends a sequence to `length` from a state of park() that holds all the tokens between. The
  /// cache has room for that whole state.
  virtual void unpark(SequenceId /*sequence*/, std::string_view /*state*/, std::size_t /*length*/,
                      SequenceId /*spare*/) {
    refuse_state();
  }

  // The rest is only for hand-overs. Each throws std::runtime_error if it fails.

  /// Called while the cache is empty. It may be slow.
  virtual StateFormat state_format() { refuse_state(); }

  /// The state of a sequence that is not empty.
  virtual std::string save(SequenceId /*sequence*/) { refuse_state(); }

  /// Fills `to`, which is empty, with the `length` tokens of a saved state, for all of which the
  /// cache has room. The first `shared` are also those of `from`, and end up shared with it. After
  /// a failure the cache is as it was.
  virtual void restore(SequenceId /*to*/, std::string_view /*state*/, std::size_t /*length*/,
                       SequenceId /*from*/, std::size_t /*shared*/) {
    refuse_state();
  }

 private:
  [[noreturn]] static void refuse_state() {
    throw std::runtime_error("this model cannot hand its state over");
  }
};

}  // namespace tokendraw
