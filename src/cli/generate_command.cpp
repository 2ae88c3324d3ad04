#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "chat/conversation_json.h"
#include "chat/reply_json.h"
#include "cli/answer_printer.h"
#include "cli/batch.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/param_flags.h"
#include "cli/wakeup.h"
#include "json/output_json.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

constexpr const char* kGenerateExamples =
    R"(  tokendraw generate HuggingFaceTB/SmolLM2-135M-Instruct "Explain beam search" --chat --top-p 0.9
  tokendraw generate MODEL "Once upon a time" --temperature 0.8 --seed 7 --max-tokens 64 --json
  tokendraw generate MODEL "The best city is" --use-beam-search --best-of 8 -n 3 --max-tokens 16
  tokendraw generate MODEL "Describe a cat" --chat --json-schema schema.json
  tokendraw generate HuggingFaceTB/SmolVLM-256M-Instruct "What is this?" --image cat.jpg
  tokendraw generate MODEL - --chat < prompt.txt
  tokendraw generate MODEL --input prompts.jsonl --max-tokens 128 > results.jsonl)";

struct GenerateSettings {
  // It has one caller, and the prompts of a batch seldom come again.
  EngineSettings engine{.engine = {.prefix_reuse = PrefixReuse::any, .prompt_cache_bytes = 0}};
  PromptSettings prompts;
  std::optional<std::string> prompt;
  std::optional<std::string> input;
  std::vector<std::string> image_files;
  std::string input_format;
  bool json = false;
  bool quiet = false;
};

// The first parameter whose result plain text could not show; empty if there is none.
std::string needs_json(const SamplingParams& params) {
  if (params.logprobs) return "logprobs";
  if (params.logprob_count()) return "logprob_token_ids";
  if (params.prompt_logprobs) return "prompt_logprobs";
  if (params.return_context_logits.value_or(false)) return "return_context_logits";
  if (params.return_generation_logits.value_or(false)) return "return_generation_logits";
  return params.detokenize.value_or(true) ? "" : "detokenize";
}

// All that can be refused without the model, and so before a download.
void check_settings(const GenerateSettings& settings) {
  const SamplingParams& params = settings.prompts.params;
  // The model's file or an input line may yet make this a sampled request.
  const bool more_may_come =
      settings.input || settings.engine.generation_config == GenerationConfig::automatic;
  (more_may_come ? params.over({.temperature = 1}) : params).validate();
  if (!settings.engine.model.empty() && settings.prompt.has_value() == settings.input.has_value()) {
    throw InvalidRequest("PROMPT", "give either a prompt (- reads it from stdin) or --input FILE");
  }
  if (!settings.input && !settings.input_format.empty()) {
    throw InvalidRequest("input_format", "is for --input");
  }
  const ChatOptions& chat = settings.prompts.chat_options;
  if (!settings.input && !settings.prompts.wraps_in_chat()) {
    for (const auto& [name, is_given] :
         {std::pair("tool_choice", chat.tool_choice.mode != ToolChoice::Mode::automatic),
          std::pair("reasoning_effort", !chat.reasoning_effort.empty())}) {
      if (is_given) throw InvalidRequest(name, "is for a chat; add --chat");
    }
  }
  if (settings.prompts.draft && settings.prompts.draft_text) {
    throw InvalidRequest("draft", "give either --draft or --draft-text");
  }
  if (const std::string name = needs_json(params);
      !name.empty() && !settings.json && !settings.input) {
    throw InvalidRequest(name, "plain text cannot show the result; add --json");
  }
}

void note_flags_without_effect(const GenerateSettings& settings, const StartedEngine& started) {
  const auto sources = param_sources(settings.prompts.params, started.generation_config);
  for (const auto& value : explain(sources, started.engine->limits().vocab_size).values) {
    if (value.no_effect.empty() || value.source != sources.front().name) continue;
    note(flag_spelling(value.parameter->name) + " has no effect: " + value.no_effect);
  }
}

// Returns the whole output, or after an interrupt what there is of it.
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
  if (usage.drafted_tokens > 0) {
    summary += fmt::format(", {} of {} drafted tokens accepted", usage.accepted_tokens,
                           usage.drafted_tokens);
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
  note(summary_of(output) + (streams_text ? fmt::format(" ({})", ending_of(last)) : ""));
  return 0;
}

int run_generate(GenerateSettings& settings) {
  if (settings.quiet) set_quiet();
  for (const std::string& file : settings.image_files) {
    settings.prompts.images.push_back(
        read_image(file, settings.engine.engine.images.max_image_bytes));
  }
  check_settings(settings);
  std::optional<LineReader> input;
  if (settings.input) input.emplace("input", *settings.input);
  if (settings.prompt == "-") settings.prompt = read_text("PROMPT", "-");

  const StartedEngine started = start_with_progress(settings.engine);
  RequestMaker maker(settings.prompts, settings.engine.chat, started);
  catch_interrupts();
  int status = 0;
  if (input) {
    // Several batches' worth, so that one long answer does not leave the engine idle.
    const EngineOptions& limits = settings.engine.engine;
    const std::size_t window = 8 * std::min(limits.max_batch_size, limits.max_queue_size / 8);
    const BatchOptions options{settings.input_format, window};
    if (!run_batch(*input, options, maker, *started.engine)) status = kFailureStatus;
  } else {
    note_flags_without_effect(settings, started);
    status = generate_one(maker.make({*settings.prompt}), settings.json, *started.engine);
  }
  exit_if_interrupted();
  return status;
}

auto store_in(std::optional<std::string>& target) {
  return [&target](const std::string& text) { target = text; };
}

// Reads a flag as the field of the same name in a chat's body.
auto chat_field(const char* name, ChatOptions& options, Json (*to_value)(const std::string& text)) {
  return [name, &options, to_value](const std::string& text) {
    options = conversation_from_json({{name, to_value(text)}}, options).options;
  };
}

Json tools_value(const std::string& text) {
  return parse_json(text_or_file("tools", text, "["), "tools");
}

Json tool_choice_value(const std::string& text) {
  if (text == "auto" || text == "none" || text == "required") return text;
  if (text.starts_with('{')) return parse_json(text, "tool_choice");
  return {{"function", {{"name", text}}}};
}

}  // namespace

Command generate_command() {
  const auto settings = std::make_shared<GenerateSettings>();
  PromptSettings& prompts = settings->prompts;
  Command command{
      .name = "generate",
      .summary = "Generate text from a prompt, or from each line of a file",
      .examples = kGenerateExamples,
      .arguments = {model_argument(settings->engine),
                    {"prompt", "PROMPT", "The text to continue or answer; - reads it from stdin",
                     store_in(settings->prompt)}},
      .run = [settings](const Command&) { return run_generate(*settings); },
  };
  add_group(
      command.flags, "OPTIONS",
      {
          switch_option("chat", &prompts.chat, "Sends the prompt as a user's message"),
          {"system", "TEXT", "A system message; implies --chat", store_in(prompts.system)},
          {"image", "FILE", "A PNG or JPEG to put before the prompt, once for each; implies --chat",
           [files = &settings->image_files](const std::string& file) { files->push_back(file); }},
          {"tools", "FILE|JSON", "The functions that the model may call; implies --chat",
           chat_field("tools", prompts.chat_options, tools_value)},
          {"tool_choice", "CHOICE", "auto, none, required, or the name of a tool",
           chat_field("tool_choice", prompts.chat_options, tool_choice_value)},
          switch_option("parallel_tool_calls", &prompts.chat_options.parallel_tool_calls,
                        "Allows several calls in one answer"),
          choice_option("reasoning_effort", &prompts.chat_options.reasoning_effort,
                        {kReasoningEfforts.begin(), kReasoningEfforts.end()},
                        "How long the model thinks in a chat", "as its template says"),
          switch_option("json", &settings->json, "Prints the whole result as JSON"),
          {"input", "FILE", "Runs each line of JSON Lines or plain text, and prints JSON Lines",
           store_in(settings->input)},
          choice_option("input_format", &settings->input_format, {"jsonl", "text"},
                        "The format of --input",
                        "jsonl if the file is named so or starts with a brace"),
          {"draft", "ID,...", "Your guess at the output, which changes only the speed",
           [&prompts](const std::string& text) { prompts.draft = parse_draft_flag(text); }},
          {"draft_text", "TEXT", "The same, as text", store_in(prompts.draft_text)},
          switch_option("quiet", &settings->quiet, "Leaves only errors on stderr"),
      });
  add_param_flags(command.flags, prompts.params);
  add_engine_flags(command.flags, settings->engine);
  return command;
}

}  // namespace tokendraw::cli
