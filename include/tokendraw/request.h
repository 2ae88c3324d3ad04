// What goes into an Engine and what comes out: a Request, and its Output, whole or in chunks.
//
//   const Output output = engine.submit({.prompt = "Once", .params = {.max_tokens = 8}}).wait();
//   std::cout << output.outputs[0].text;
#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tokendraw/beam_search.h"
#include "tokendraw/handover.h"
#include "tokendraw/image.h"
#include "tokendraw/params.h"

namespace tokendraw {

/// The caller's prediction of the output, for speculative decoding.
struct Draft {
  std::vector<TokenId> tokens;
  /// Empty, or the distribution that each token was drawn from: tokens.size() rows.
  std::vector<float> probs;
};

/// How a model marks the reasoning that comes before its answer. The markers are matched in the
/// text, so they may be or hold special tokens. Line breaks beside a marker count as part of it.
struct ReasoningMarkers {
  /// Opens reasoning if the output begins with it, such as "<think>". Empty if only a prompt can.
  std::string open;
  /// Closes it, such as "\n</think>". Empty if the model does not reason.
  std::string close;
  /// Whether the prompt leaves reasoning open.
  bool is_open = false;

  bool operator==(const ReasoningMarkers&) const = default;
};

struct Request {
  /// A text, its token ids, or those with images between. For a chat, see ChatRequestBuilder.
  std::variant<std::string, std::vector<TokenId>, MediaPrompt> prompt;
  /// How tokens are chosen, and what is returned.
  SamplingParams params;
  /// Edit each row of logits before the draw, in order. They run on the engine's thread.
  std::vector<LogitsProcessor> logits_processors;
  /// Saves forward passes where it is right, and leaves the output's distribution as it is.
  std::optional<Draft> draft;
  /// Fills Output::beam_steps.
  bool trace_beams = false;

  // Disaggregated serving, for an engine with a handover_key. At most one of the next three is set.

  /// Only prefills the prompt, and fills Output::handover.
  bool context_only = false;
  /// Another engine's prefill of this prompt.
  HandoverPtr handover;
  /// Fetches the hand-over. submit() calls it if the request passes its checks.
  HandoverSource handover_source;

  /// Requests with the same number are one call, and calls take turns in the scheduler. With 0, the
  /// request is a call of its own.
  std::uint64_t call = 0;

  /// Returns reasoning apart from the answer. Guides and stop strings then apply to the answer
  /// alone. thinking_token_budget is refused without it.
  std::optional<ReasoningMarkers> reasoning;

  /// Each sequence begins with these tokens, as if it had drawn them. Filters do not apply to them,
  /// but one that a guide or a ban rules out fails the request. Not for a beam search.
  std::vector<TokenId> forced_token_ids;
  /// Fills SequenceOutput::draft_token_ids.
  bool trace_drafts = false;
};

enum class FinishReason { stop, length, cancelled };

std::string_view to_string(FinishReason reason);

struct LogprobRecord {
  TokenId token = 0;
  float logprob = 0;
  std::int32_t rank = 0;  ///< From 1; 0 for a prompt's first token, which has no logprob.
  /// The top logprobs, best first, then those of logprob_token_ids that are not among them.
  std::vector<TokenLogprob> top;
  std::size_t named_count = 0;  ///< How many entries at the end of `top` are of the second kind.

  bool operator==(const LogprobRecord&) const = default;
};

struct SequenceOutput {
  std::size_t index = 0;                 ///< 0 to n - 1.
  std::string text;                      ///< The answer. Always valid UTF-8.
  std::vector<TokenId> token_ids;        ///< Every token generated, the one that stopped it too.
  std::vector<LogprobRecord> logprobs;   ///< One for each token, if asked for.
  std::vector<float> generation_logits;  ///< A row for each token, if asked for.

  // The next four are set once the sequence has finished.
  std::optional<FinishReason> finish_reason;
  std::variant<std::monostate, TokenId, std::string> stop_reason;  ///< Nothing for EOS.
  std::optional<double> cumulative_logprob;  ///< With logprobs, best_of or beam search.
  std::optional<double> beam_score;

  /// With `logprobs`, the characters that each token completes. Joined, they are `text` before a
  /// stop string is cut from it. So in a stream they may run ahead of `text`, which holds back what
  /// could begin a stop string. A sequence that ends inside a character has a last U+FFFD in `text`
  /// that no token accounts for.
  std::vector<std::string> token_texts;

  /// With Request::reasoning, what came between the markers. Always valid UTF-8.
  std::string reasoning;
  /// How many leading entries of token_ids, logprobs and token_texts are reasoning or its markers.
  /// The rest are the answer's, and only their token_texts make up `text`.
  std::size_t reasoning_tokens = 0;

  /// With Request::trace_drafts, what was drafted for each token's place, or -1. It was accepted if
  /// it is that token. Empty in a beam search.
  std::vector<TokenId> draft_token_ids;

  bool operator==(const SequenceOutput&) const = default;
};

struct Usage {
  using Time = std::chrono::steady_clock::time_point;

  std::size_t prompt_tokens = 0;
  std::size_t cached_prompt_tokens = 0;
  std::size_t completion_tokens = 0;  ///< Over the sequences returned.
  std::size_t drafted_tokens = 0;
  std::size_t accepted_tokens = 0;
  Time arrived, first_scheduled, first_token, last_token;
  std::size_t reasoning_tokens = 0;  ///< Of completion_tokens, with the markers.
};

struct RequestFailure {
  std::string field;         ///< The field at fault, or empty if the fault is not the caller's.
  std::string message;       ///< Reads "FIELD: problem" if there is a field.
  std::exception_ptr cause;  ///< An InvalidRequest has the field and the problem apart.
};

/// A request's whole result, or one chunk of a stream: what is new since the last chunk.
struct Output {
  Strategy strategy = Strategy::greedy;
  std::uint64_t seed = 0;                      ///< The one in use, given or fresh.
  std::vector<TokenId> prompt_token_ids;       ///< Without tiles; in a stream's first chunk only.
  std::vector<LogprobRecord> prompt_logprobs;  ///< In a stream, whole and no later than any token.
  std::vector<float> context_logits;           ///< Likewise.
  std::vector<SequenceOutput> outputs;         ///< In a stream, those with something new.
  std::vector<std::vector<BeamNode>> beam_steps;
  HandoverPtr handover;  ///< With `finished`.
  Usage usage;           ///< Totals so far.
  bool finished = false;
  std::optional<RequestFailure> failure;  ///< With `finished`.

  /// What token_healing took off the end of the prompt. It comes with prompt_token_ids, which then
  /// lacks it: each sequence's first token stands in its place.
  std::optional<TokenId> taken_back_token;

  /// What the request asked for and does not get in full, such as a keyword of a tool's schema
  /// that is not enforced. In a stream, every chunk has them.
  std::vector<std::string> warnings;

  /// prompt_token_ids with the token that was taken back: the prompt that `text` continues.
  std::vector<TokenId> whole_prompt() const;

  /// Appending every chunk of a stream gives the unstreamed result.
  void append(Output&& chunk);
};

}  // namespace tokendraw
