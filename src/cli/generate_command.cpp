#include <algorithm>
#include <memory>
#include <utility>

#include "cli/batch/batch.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/input.h"
#include "cli/one_answer.h"
#include "cli/param_flags.h"
#include "cli/prompt_flags.h"
#include "cli/wakeup.h"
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
  tokendraw generate MODEL --input prompts.jsonl --max-tokens 128 > results.jsonl
  tokendraw generate MODEL --input reviews.csv --prompt-template "Sum up: {review}" --output out.csv)";

struct GenerateSettings {
  // It has one caller, and the prompts of a batch seldom come again.
  EngineSettings engine{.engine = {.prefix_reuse = PrefixReuse::any, .prompt_cache_bytes = 0}};
  PromptSettings prompts;
  std::optional<std::string> prompt;
  std::vector<std::string> image_files;
  BatchSettings batch;
  bool json = false;
};

// All that can be refused without the model, and so before a download.
void check_settings(const GenerateSettings& settings, const Command& command) {
  const bool is_batch = settings.batch.input.has_value();
  const SamplingParams& params = settings.prompts.params;
  // The model's file or an input line may yet make this a sampled request.
  const bool more_may_come =
      is_batch || settings.engine.generation_config == GenerationConfig::automatic;
  (more_may_come ? params.over({.temperature = 1}) : params).validate();
  if (!settings.engine.model.empty() && settings.prompt.has_value() == is_batch) {
    throw InvalidRequest("PROMPT", "give either a prompt (- reads it from stdin) or --input FILE");
  }
  check_batch_flags(settings.batch, command, params);
  const ChatOptions& chat = settings.prompts.chat_options;
  if (!is_batch && !settings.prompts.wraps_in_chat()) {
    for (const auto& [name, is_given] :
         {std::pair("tool_choice", chat.tool_choice.mode != ToolChoice::Mode::automatic),
          std::pair("reasoning_effort", !chat.reasoning_effort.empty())}) {
      if (is_given) throw InvalidRequest(name, "is for a chat; add --chat");
    }
  }
  if (settings.prompts.draft && settings.prompts.draft_text) {
    throw InvalidRequest("draft", "give either --draft or --draft-text");
  }
  if (const std::string name = needs_json(params); !name.empty() && !settings.json && !is_batch) {
    throw InvalidRequest(name, "plain text cannot show the result; add --json");
  }
}

int run_one_prompt(GenerateSettings& settings) {
  if (settings.prompt == "-") settings.prompt = read_text("PROMPT", "-");
  const StartedEngine started = start_with_progress(settings.engine);
  const RequestMaker maker(settings.prompts, settings.engine.chat, started);
  catch_interrupts();
  note_flags_without_effect(settings.prompts.params, started);
  return generate_one(maker.make({*settings.prompt}), settings.json, *started.engine);
}

int run_generate(GenerateSettings& settings, const Command& command) {
  for (const std::string& file : settings.image_files) {
    settings.prompts.images.push_back(
        read_image(file, settings.engine.engine.images.max_image_bytes));
  }
  check_settings(settings, command);
  const int status = settings.batch.input
                         ? run_batch(settings.batch, command, settings.prompts, settings.engine)
                         : run_one_prompt(settings);
  exit_if_interrupted();
  return status;
}

}  // namespace

Command generate_command() {
  const auto settings = std::make_shared<GenerateSettings>();
  PromptSettings& prompts = settings->prompts;
  Command command{
      .name = "generate",
      .summary = "Generate text from a prompt, or from each one in a file",
      .examples = kGenerateExamples,
      .arguments = {model_argument(settings->engine),
                    {"prompt", "PROMPT", "The text to continue or answer; - reads it from stdin",
                     store_in(settings->prompt)}},
      .run = [settings](const Command& parsed) { return run_generate(*settings, parsed); },
  };
  add_group(
      command.flags, "OPTIONS",
      {switch_option("chat", &prompts.chat,
                     "Sends the prompt as a user's message, as --system, --image and --tools do")});
  add_group(command.flags, "OPTIONS", chat_flags(prompts, settings->image_files));
  add_group(command.flags, "OPTIONS",
            {
                neutral(switch_option("json", &settings->json, "Prints the whole result as JSON")),
                {"draft", "ID,...", "Your guess at the output, which changes only the speed",
                 [&prompts](const std::string& text) { prompts.draft = parse_draft_flag(text); }},
                {"draft_text", "TEXT", "The same, as text", store_in(prompts.draft_text)},
            });
  std::ranges::move(batch_flags(settings->batch), std::back_inserter(command.flags));
  add_param_flags(command.flags, prompts.params);
  add_engine_flags(command.flags, settings->engine);
  return command;
}

}  // namespace tokendraw::cli
