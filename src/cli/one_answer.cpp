#include "cli/one_answer.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>

#include "chat/reply_json.h"
#include "cli/answer_printer.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/wakeup.h"
#include "json/output_json.h"

namespace tokendraw::cli {
namespace {

std::string_view ending_of(const ChatReply& reply) {
  return to_string(reply.finish_reason.value_or(ChatFinishReason::cancelled));
}

void print_each_sequence(const Output& output, ReplyReader& reader) {
  for (const SequenceOutput& sequence : output.outputs) {
    const ChatReply reply = reader.read(sequence);
    std::string facts(ending_of(reply));
    if (sequence.beam_score) facts += fmt::format(", score {:.4f}", *sequence.beam_score);
    print(fmt::format("--- {} of {} ({}) ---\n", sequence.index + 1, output.outputs.size(), facts));
    AnswerPrinter printer;
    printer.print_delta(reply);
    printer.finish(reply.finish_reason == ChatFinishReason::tool_calls);
  }
}

}  // namespace

std::string needs_json(const SamplingParams& params) {
  if (params.logprobs) return "logprobs";
  if (params.logprob_count()) return "logprob_token_ids";
  if (params.prompt_logprobs) return "prompt_logprobs";
  if (params.return_context_logits.value_or(false)) return "return_context_logits";
  if (params.return_generation_logits.value_or(false)) return "return_generation_logits";
  return params.detokenize.value_or(true) ? "" : "detokenize";
}

void note_flags_without_effect(const SamplingParams& flags, const StartedEngine& started) {
  const auto sources = param_sources(flags, started.generation_config);
  for (const auto& value : explain(sources, started.engine->limits().vocab_size).values) {
    if (value.no_effect.empty() || value.source != sources.front().name) continue;
    note(flag_spelling(value.parameter->name) + " has no effect: " + value.no_effect);
  }
}

Output follow(Generation& generation, const std::function<void(const SequenceOutput&)>& show) {
  generation.on_news(wake);
  Output whole;
  while (!whole.finished) {
    sleep_until_woken();
    if (interrupted()) generation.cancel();
    std::optional<Output> chunk = generation.poll();
    if (!chunk) continue;
    std::ranges::for_each(chunk->outputs, show);
    whole.append(std::move(*chunk));
  }
  return whole;
}

std::string summary_of(const Output& output) {
  const Usage& usage = output.usage;
  std::string summary(to_string(output.strategy));
  if (output.strategy != Strategy::greedy && output.strategy != Strategy::beam_search) {
    summary += fmt::format(", seed {}", output.seed);
  }
  summary += fmt::format(", {} tokens", usage.completion_tokens);
  if (usage.reasoning_tokens > 0)
    summary += fmt::format(" ({} of reasoning)", usage.reasoning_tokens);
  if (usage.completion_tokens > 0) {
    const std::chrono::duration<double> time = usage.last_token - usage.arrived;
    summary += fmt::format(" in {:.2f} s", time.count());
  }
  return summary;
}

int generate_one(MadeRequest made, bool as_json, Engine& engine) {
  const bool streams_text = !as_json && made.request.params.n.value_or(1) == 1;
  ReplyReader reader = made.reader.value_or(ReplyReader());
  AnswerPrinter printer;
  ChatReply last;
  Generation generation = engine.submit(std::move(made.request));
  const Output output = follow(generation, [&](const SequenceOutput& chunk) {
    if (streams_text) printer.print_delta(last = reader.read(chunk));
  });
  if (streams_text && (!output.failure || !output.outputs.empty())) {
    printer.finish(last.finish_reason == ChatFinishReason::tool_calls);
  }
  if (output.failure) {
    report_error(output.failure->message);
    return output.failure->field.empty() ? kFailureStatus : kUsageStatus;
  }
  if (as_json) {
    Json result = to_json(output, &engine.tokenizer());
    if (made.reader) add_replies(result, output, reader);
    print(dump_json(result) + '\n');
    return 0;
  }
  if (!streams_text) print_each_sequence(output, reader);
  for (const std::string& warning : output.warnings) note("warning: " + warning);
  std::string summary = summary_of(output);
  if (const Usage& usage = output.usage; usage.drafted_tokens > 0) {
    summary += fmt::format(", {} of {} drafted tokens accepted", usage.accepted_tokens,
                           usage.drafted_tokens);
  }
  note(summary + (streams_text ? fmt::format(" ({})", ending_of(last)) : ""));
  return 0;
}

}  // namespace tokendraw::cli
