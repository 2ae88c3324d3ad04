#include "cli/chat/chat_setup.h"

#include <algorithm>
#include <array>
#include <utility>

#include "cli/input.h"
#include "cli/one_answer.h"
#include "cli/param_flags.h"
#include "cli/prompt_flags.h"
#include "params/suggestion.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

constexpr auto kNotForChat = std::to_array<std::string_view>(
    {"n", "logprobs", "logprob_token_ids", "prompt_logprobs", "detokenize", "return_context_logits",
     "return_generation_logits"});

const Option& find_setting(const Options& flags, const std::string& name) {
  const auto found = std::ranges::find(flags, name, &Option::name);
  if (found != flags.end()) return *found;
  EngineSettings engine;
  if (const Options options = option_table(engine);
      std::ranges::count(options, name, &Option::name) > 0) {
    throw InvalidRequest(name, "is fixed once the model has loaded; give it as a flag");
  }
  const std::vector<std::string> names = ChatSetup::names();
  const std::vector<std::string_view> known(names.begin(), names.end());
  throw InvalidRequest(name, "is not a parameter" + did_you_mean(name, known));
}

bool is_guide(const Option& flag) {
  return flag.group == kGuideGroup || flag.name == "guided_decoding";
}

}  // namespace

Options ChatSetup::flags() {
  Options all;
  add_group(all, "OPTIONS", chat_flags(prompts, image_files));
  add_group(all, "OPTIONS",
            {switch_option("probs", &probs, "Colours each token by its probability")});
  add_param_flags(all, prompts.params);
  for (const std::string_view name : kNotForChat) flag_named(all, name).group.clear();
  return all;
}

void ChatSetup::set(const std::string& name, const std::string& text) {
  const Options all = flags();
  const Option& flag = find_setting(all, name);
  if (text.empty() && !flag.is_switch()) {
    throw InvalidRequest(name, "needs a value, as in /set " + name + " " + flag.value_name);
  }
  std::optional<GuidedDecoding>& guide = prompts.params.guided_decoding;
  const bool adds_choice = name == "choice" && guide && guide->kind == GuidedDecoding::Kind::choice;
  if (is_guide(flag) && !adds_choice) guide.reset();
  flag.set(text.empty() ? "true" : text);
}

void ChatSetup::unset(const std::string& name) {
  const Options all = flags();
  const Option& flag = find_setting(all, name);
  ChatOptions& options = prompts.chat_options;
  if (const Parameter* parameter = find_parameter(is_guide(flag) ? "guided_decoding" : name)) {
    std::visit([&](auto member) { (prompts.params.*member).reset(); }, parameter->field);
  }
  if (name == "system") prompts.system.reset();
  if (name == "image") prompts.images.clear();
  if (name == "tools") options.tools.clear();
  if (name == "tools" || name == "tool_choice") options.tool_choice = {};
  if (name == "parallel_tool_calls") options.parallel_tool_calls = true;
  if (name == "reasoning_effort") options.reasoning_effort.clear();
  if (name == "probs") probs = false;
}

std::vector<std::string> ChatSetup::names() {
  ChatSetup setup;
  std::vector<std::string> shown;
  for (Option& flag : setup.flags()) {
    if (!flag.group.empty()) shown.push_back(std::move(flag.name));
  }
  return shown;
}

std::string ChatSetup::describe(const std::string& name) {
  ChatSetup setup;
  const Options all = setup.flags();
  const Option& flag = find_setting(all, name);
  const std::string unset = flag.value_text();
  return name + " " + (flag.is_switch() ? "[true|false]" : flag.value_name) + ": " + flag.help +
         (unset.empty() ? "" : " (default: " + unset + ")");
}

void ChatSetup::finish(const ImageLimits& limits) {
  if (prompts.params.n.value_or(1) != 1) {
    throw InvalidRequest("n", "a chat goes on from one answer; /retry gives another");
  }
  if (const std::string name = needs_json(prompts.params); !name.empty()) {
    throw InvalidRequest(name, "a chat cannot show the result; try --probs, or generate --json");
  }
  for (const std::string& file : std::exchange(image_files, {})) {
    prompts.images.push_back(read_image(file, limits.max_image_bytes));
  }
}

SamplingParams ChatSetup::params() const {
  return probs ? prompts.params.over({.logprobs = 0}) : prompts.params;
}

}  // namespace tokendraw::cli
