// `tokendraw chat`: its flags, and the loop that takes the user's entries.

#include <memory>
#include <utility>

#include "cli/chat/slash_commands.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/prompt_flags.h"
#include "cli/wakeup.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

constexpr const char* kChatExamples = R"(  tokendraw chat HuggingFaceTB/SmolLM2-360M-Instruct
  tokendraw chat MODEL --system "Answer in one line" --temperature 0.8 --probs
  tokendraw chat HuggingFaceTB/SmolVLM-256M-Instruct "What is this?" --image cat.jpg
  tokendraw chat MODEL < messages.txt)";

struct ChatCommandSettings {
  // It has one caller, who wants the model as its makers meant it.
  EngineSettings engine{.engine = {.prefix_reuse = PrefixReuse::any},
                        .generation_config = GenerationConfig::automatic};
  ChatSetup setup;
  std::optional<std::string> first_message;
  bool history = true;
};

enum class Outcome { done, failed, leaves };

Outcome take_entry(const ChatEntry& entry, ChatSession& session) try {
  if (entry.is_too_long) throw InvalidRequest("input", "an entry is longer than " + kMaxLineSize);
  if (!entry.command.empty()) {
    return run_slash_command(entry, session) ? Outcome::done : Outcome::leaves;
  }
  session.send(entry.text);
  return Outcome::done;
} catch (const OutputClosed&) {
  throw;
} catch (const std::exception& error) {
  report_error(error.what());
  if (entry.command.empty() && !entry.is_too_long) {
    print_aside("The conversation is as it was. /retry sends that message again.\n", kDim);
  }
  return Outcome::failed;
}

std::string prompt_of(const ChatSession& session) {
  const ToolCall* call = session.open_call();
  return call != nullptr ? "result of " + call->name + "> " : "> ";
}

int run_chat(ChatCommandSettings& settings) {
  // All that can be refused without the model, and so before a download.
  settings.setup.finish(settings.engine.engine.images);
  settings.setup.params().over({.temperature = 1}).validate();
  EntryReader entries(settings.history, slash_completions);
  const StartedEngine started = start_with_progress(settings.engine);
  ChatSession session(std::move(settings.setup), settings.engine, started);
  catch_interrupts(/*only_once=*/!entries.is_interactive());
  if (entries.is_interactive()) {
    print_aside("Type a message, or /help. Ctrl-C stops an answer, and Ctrl-D leaves.\n\n", kDim);
  }

  bool has_failed = false;
  std::optional<ChatEntry> entry;
  if (settings.first_message) entry = {.text = *settings.first_message};
  while (entry || (entry = entries.next(prompt_of(session)))) {
    const Outcome outcome = take_entry(*std::exchange(entry, std::nullopt), session);
    if (outcome == Outcome::leaves) break;
    has_failed |= outcome == Outcome::failed;
    if (!entries.is_interactive()) continue;
    dismiss_ctrl_c();
    print_aside("\n");
  }
  exit_if_interrupted();
  // On a terminal, the user has seen each error and gone on.
  return has_failed && !entries.is_interactive() ? kFailureStatus : 0;
}

}  // namespace

Command chat_command() {
  const auto settings = std::make_shared<ChatCommandSettings>();
  Command command{
      .name = "chat",
      .summary = "Talk with a model in the terminal",
      .examples = kChatExamples,
      .arguments = {model_argument(settings->engine),
                    {"prompt", "PROMPT", "A first message", store_in(settings->first_message)}},
      .run = [settings](const Command&) { return run_chat(*settings); },
  };
  add_group(command.flags, "OPTIONS",
            {switch_option("history", &settings->history,
                           "Stores what you type, so that Up finds it in a later chat")});
  std::ranges::move(settings->setup.flags(), std::back_inserter(command.flags));
  add_engine_flags(command.flags, settings->engine);
  return command;
}

}  // namespace tokendraw::cli
