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
#include "tokendraw/params.h"

namespace tokendraw {

// The caller's guess at the output.
struct Draft {
  std::vector<TokenId> tokens;
  std::vector<float> probs;  // Empty, or the distribution of each token: tokens.size() rows.
};

struct Request {
  std::variant<std::string, std::vector<TokenId>> prompt;
  SamplingParams params;
  std::vector<LogitsProcessor> logits_processors;  // They run on the engine's thread.
  std::optional<Draft> draft;
  bool trace_beams = false;  // Fills Output::beam_steps.

  // Disaggregated serving, for an engine with a handover_key. At most one of these is set.
  bool context_only = false;       // Only reads the prompt, and fills Output::handover.
  HandoverPtr handover;            // Of this prompt, which is then not read again.
  HandoverSource handover_source;  // Called by submit(), if the request passes its checks.

  // Requests with the same number are one call, which takes turns with the others. With 0, the
  // request is a call of its own.
  std::uint64_t call = 0;
};

enum class FinishReason { stop, length, cancelled };

std::string_view to_string(FinishReason reason);

struct LogprobRecord {
  TokenId token = 0;
  float logprob = 0;
  std::int32_t rank = 0;          // From 1; 0 for a prompt's first token, which has no logprob.
  std::vector<TokenLogprob> top;  // Best first.

  bool operator==(const LogprobRecord&) const = default;
};

struct SequenceOutput {
  std::size_t index = 0;                 // 0 to n - 1.
  std::string text;                      // Always valid UTF-8.
  std::vector<TokenId> token_ids;        // Every token generated, the one that stopped it too.
  std::vector<LogprobRecord> logprobs;   // One for each token, if asked for.
  std::vector<float> generation_logits;  // A row for each token, if asked for.

  // The rest is set once the sequence has finished.
  std::optional<FinishReason> finish_reason;
  std::variant<std::monostate, TokenId, std::string> stop_reason;  // Nothing for EOS.
  std::optional<double> cumulative_logprob;  // With logprobs, best_of or beam search.
  std::optional<double> beam_score;

  /// With `logprobs`, the characters that each token completes. Joined, they are `text` before a
  /// stop string is cut from it. So in a stream they may run ahead of `text`, which holds back what
  /// could begin a stop string. A sequence that ends inside a character has a last U+FFFD in `text`
  /// that no token accounts for.
  std::vector<std::string> token_texts;

  bool operator==(const SequenceOutput&) const = default;
};

struct Usage {
  using Time = std::chrono::steady_clock::time_point;

  std::size_t prompt_tokens = 0;
  std::size_t cached_prompt_tokens = 0;
  std::size_t completion_tokens = 0;  // Over the sequences returned.
  std::size_t drafted_tokens = 0;
  std::size_t accepted_tokens = 0;
  Time arrived, first_scheduled, first_token, last_token;
};

struct RequestFailure {
  std::string field;         // The field at fault, or empty if the fault is not the caller's.
  std::string message;       // Reads "FIELD: problem" if there is a field.
  std::exception_ptr cause;  // An InvalidRequest has the field and the problem apart.
};

// A request's whole result, or in a stream what is new since the last one.
struct Output {
  Strategy strategy = Strategy::greedy;
  std::uint64_t seed = 0;                      // The one in use, given or fresh.
  std::vector<TokenId> prompt_token_ids;       // In a stream, in the first piece only.
  std::vector<LogprobRecord> prompt_logprobs;  // In a stream, whole and no later than any token.
  std::vector<float> context_logits;           // Likewise.
  std::vector<SequenceOutput> outputs;         // In a stream, those that have news.
  std::vector<std::vector<BeamNode>> beam_steps;
  HandoverPtr handover;  // With `finished`.
  Usage usage;           // Totals so far.
  bool finished = false;
  std::optional<RequestFailure> failure;  // With `finished`.

  // Appending every piece of a stream gives the unstreamed result.
  void append(Output&& piece);
};

}  // namespace tokendraw
