#include "cli/chat/slash_commands.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "cli/console.h"
#include "cli/explanation_table.h"
#include "cli/home_path.h"
#include "json/parse.h"
#include "params/suggestion.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

constexpr std::string_view kKeysHelp = R"(
Enter sends. For several lines: paste them, use Alt-Enter, or put """ around.
Ctrl-C stops an answer. Up and Ctrl-R find earlier entries. Tab completes.
A message that looks like a command needs a space before it.
)";

// In double quotes a value is a JSON string, so it can hold \n or end with a space.
std::string unquoted(const std::string& name, const std::string& text) {
  const bool has_quotes = text.size() > 1 && text.starts_with('"') && text.ends_with('"');
  return has_quotes ? parse_json(text, name).get<std::string>() : text;
}

std::string path_in(const std::string& text) { return expand_home(unquoted("FILE", text)); }

// As in the table, from top_p, top-p or --top-p.
std::string setting_name(std::string typed) {
  typed.erase(0, typed.find_first_not_of('-'));
  std::ranges::replace(typed, '-', '_');
  return typed;
}

// With no text, it unsets.
void change(ChatSession& session, const std::string& name, const std::optional<std::string>& text) {
  ChatSetup setup = session.setup();
  text ? setup.set(name, *text) : setup.unset(name);
  session.change_setup(std::move(setup));
}

void show(ChatSession& session, const std::string& /*text*/) {
  Explanation explanation = session.explanation();
  std::erase_if(explanation.values, [](const Explanation::Value& value) {
    return value.source == "default" || value.parameter->name == "logprobs";  // That is /probs.
  });
  for (Explanation::Value& value : explanation.values) {
    if (value.parameter->is_set(session.setup().prompts.params)) value.source = "set";
  }
  std::string text = explanation_table(std::move(explanation));
  const PromptSettings& prompts = session.setup().prompts;
  const std::string& effort = prompts.chat_options.reasoning_effort;
  if (!effort.empty()) text += "reasoning_effort: " + effort + '\n';
  for (const Tool& tool : prompts.chat_options.tools) text += "tool: " + tool.name + '\n';
  if (prompts.system) text += "system: " + *prompts.system + '\n';
  print(defuse(trimmed(text)) + '\n');
}

void set(ChatSession& session, const std::string& text) {
  if (text.empty()) return show(session, text);
  const std::size_t end = std::min(text.find_first_of(" \t\n="), text.size());
  const std::string name = setting_name(text.substr(0, end));
  const std::string value = trimmed(text.substr(std::min(end + 1, text.size())));
  const bool has_sign = value.starts_with("= ");
  change(session, name, unquoted(name, has_sign ? trimmed(value.substr(1)) : value));
}

void set_system(ChatSession& session, const std::string& text) {
  if (!text.empty()) return change(session, "system", text);
  print(defuse(session.setup().prompts.system.value_or("There is no system message.")) + '\n');
}

void switch_probs(ChatSession& session, const std::string& text) {
  const bool is_on =
      text.empty() ? !session.setup().probs : choice_index("/probs", {"off", "on"}, text) == 1;
  change(session, "probs", is_on ? "true" : "false");
  if (!is_on) print_aside("Probabilities are off.\n", kDim);
}

void help(ChatSession& session, const std::string& text);

struct SlashCommand {
  std::string_view name;
  std::string_view argument;  // In brackets if it may be left out.
  std::string_view help;      // Empty for another name of the row above.
  void (*run)(ChatSession& session, const std::string& text);  // Null ends the chat.
  std::string_view done;                                       // Said afterwards.
};

using Text = const std::string&;

// clang-format off
constexpr auto kSlashCommands = std::to_array<SlashCommand>({
    {"/set", "[NAME VALUE]", "Changes a parameter, as its flag does: /set temperature 0.8", set},
    {"/unset", "NAME", "Takes a parameter or the system message away",
     [](ChatSession& session, Text name) { change(session, setting_name(name), std::nullopt); }},
    {"/show", "", "Shows the strategy, and what is set", show},
    {"/probs", "[on|off]", "Colours each token by its probability", switch_probs},
    {"/system", "[TEXT]", "Sets or shows the system message", set_system},
    {"/image", "FILE", "Puts a PNG or JPEG before the next message",
     [](ChatSession& session, Text file) { change(session, "image", path_in(file)); },
     "The image goes with your next message."},
    {"/retry", "", "Answers the last message again", [](ChatSession& session, Text) { session.retry(); }},
    {"/continue", "", "Goes on with an answer that was stopped or cut off",
     [](ChatSession& session, Text) { session.go_on(); }},
    {"/undo", "", "Takes back the last message and its answer",
     [](ChatSession& session, Text) { session.undo(); }, "Took back the last message."},
    {"/clear", "", "Starts a new conversation, with the same settings",
     [](ChatSession& session, Text) { session.clear(); }, "This is a new conversation."},
    {"/save", "FILE", "Writes the conversation as JSON",
     [](ChatSession& session, Text file) { session.save(path_in(file)); }},
    {"/load", "FILE", "Goes on with a saved conversation, in place of this one",
     [](ChatSession& session, Text file) { session.load(path_in(file)); }},
    {"/help", "[NAME]", "Shows this list, or what a parameter means", help},
    {"/?", "[NAME]", "", help},
    {"/exit", "", "Leaves, as Ctrl-D does", nullptr},
    {"/quit", "", "", nullptr},
    {"/bye", "", "", nullptr},
});
// clang-format on

void help(ChatSession& /*session*/, const std::string& text) {
  if (!text.empty()) return print(ChatSetup::describe(setting_name(text)) + '\n');
  std::string list;
  for (const SlashCommand& command : kSlashCommands) {
    if (command.help.empty()) continue;
    list += fmt::format("  {:19}{}\n", fmt::format("{} {}", command.name, command.argument),
                        command.help);
  }
  print(list.append(kKeysHelp));
}

[[noreturn]] void refuse_command(const std::string& typed) {
  std::vector<std::string_view> names(kSlashCommands.size());
  std::ranges::transform(kSlashCommands, names.begin(),
                         [](const SlashCommand& command) { return command.name.substr(1); });
  std::string advice = did_you_mean(typed.substr(1), names,
                                    [](std::string_view name) { return fmt::format("/{}", name); });
  if (advice.empty()) {
    const std::vector<std::string> settings = ChatSetup::names();
    names.assign(settings.begin(), settings.end());
    advice = did_you_mean(typed.substr(1), names,
                          [](std::string_view name) { return fmt::format("/set {}", name); });
  }
  if (advice.empty()) advice = "; /help lists them, and a space before it sends it as a message";
  throw InvalidRequest(typed, "is not a command" + advice);
}

}  // namespace

bool run_slash_command(const ChatEntry& entry, ChatSession& session) {
  const auto command = std::ranges::find(kSlashCommands, entry.command, &SlashCommand::name);
  if (command == kSlashCommands.end()) refuse_command(entry.command);
  if (command->argument.empty() && !entry.text.empty()) {
    throw InvalidRequest(entry.command, "takes nothing after it");
  }
  if (entry.text.empty() && !command->argument.empty() && !command->argument.starts_with('[')) {
    throw InvalidRequest(entry.command, fmt::format("needs a {}", command->argument));
  }
  if (command->run == nullptr) return false;
  command->run(session, entry.text);
  if (!command->done.empty()) print_aside(fmt::format("{}\n", command->done), kDim);
  return true;
}

std::vector<std::string> slash_completions(std::string_view before_cursor) {
  const std::size_t space = before_cursor.rfind(' ');
  const std::string_view before = before_cursor.substr(0, space + 1);
  if (before == "/set " || before == "/unset " || before == "/help ") return ChatSetup::names();
  std::vector<std::string> names;
  for (const SlashCommand& command : kSlashCommands) {
    if (before.empty() && !command.help.empty()) names.emplace_back(command.name);
  }
  return names;
}

}  // namespace tokendraw::cli
