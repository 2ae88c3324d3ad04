// Hand-overs, for disaggregated serving: one engine prefills a prompt, and another generates from
// its KV state.
//
//   HandoverPtr made = prefill.submit({.prompt = text, .context_only = true}).wait().handover;
//   const std::string bytes = prefill.handover_seal()->seal(*made);  // Send these.
//   decode.submit({.prompt = text, .handover = decode.handover_seal()->open(bytes)});
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/model.h"
#include "tokendraw/params.h"

namespace tokendraw {

/// A prompt that one engine has prefilled, for another to generate from. Only an engine and
/// HandoverSeal::open() make one, so no unchecked bytes can reach a model.
struct Handover;
using HandoverPtr = std::shared_ptr<const Handover>;

/// The two parameters that matter during prefill.
struct PromptScoring {
  std::optional<std::int64_t> logprobs;
  bool logits = false;

  static PromptScoring of(const SamplingParams& params) {
    return {params.prompt_logprobs, params.return_context_logits.value_or(false)};
  }

  bool operator==(const PromptScoring&) const = default;
};

/// Any object of the source's. The engine drops it when it no longer wants the hand-over.
using HandoverTicket = std::shared_ptr<void>;
using HandoverDelivery = std::function<void(HandoverPtr, std::exception_ptr)>;

/// Has a prompt prefilled elsewhere, without blocking. It calls `deliver` once, from any thread,
/// with the hand-over or with an error, unless the ticket that it returns is dropped first.
using HandoverSource = std::function<HandoverTicket(
    const std::vector<TokenId>& prompt, const PromptScoring& scoring, HandoverDelivery deliver)>;

inline constexpr std::size_t kMinHandoverKeyBytes = 32;

/// Turns hand-overs into authenticated bytes and back. Every method is thread-safe.
class HandoverSeal {
 public:
  /// Throws std::invalid_argument if the key is too short.
  HandoverSeal(std::string key, const StateFormat& format, std::size_t vocab_size);

  std::string seal(const Handover& handover) const;

  /// Throws InvalidRequest for the field "handover" unless seal() made these very bytes, with the
  /// same key, version and model.
  HandoverPtr open(std::string_view bytes) const;

  /// The most that seal() makes of a prompt of this length.
  std::size_t max_bytes(std::size_t prompt_tokens, const PromptScoring& scoring = {}) const;

  const std::string& model_digest() const { return model_digest_; }

 private:
  std::size_t state_bytes(std::size_t prompt_tokens) const;

  std::string key_;
  StateFormat format_;
  std::size_t vocab_size_;
  std::string model_digest_;
};

}  // namespace tokendraw
