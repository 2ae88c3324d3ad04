// The commands that print the generated pages of docs/reference.

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>

#include "cli/commands.h"
#include "cli/console.h"
#include "tokendraw/param_table.h"

namespace tokendraw::cli {
namespace {

constexpr std::string_view kReferenceHead = R"(# Parameters

`scripts/run parameters > docs/reference/parameters.md` writes this page from the table in
`src/params/table.cpp` and `src/params/filter_table.h`.

The names are the same in C++ and in JSON, and are flags on the command line. In JSON, null is the
same as unset. NaN, infinity and ids outside the vocabulary are refused everywhere.
[semantics.md](semantics.md#which-strategy-runs) shows how the values choose a strategy.

A call refuses, by name, a parameter that needs more than the call has. Each level includes those
above it.

| Needs | Meaning | Who has it |
|---|---|---|
| row | one row of logits | `td.sample`, `td.probs` and `td.verify_draft` |
| history | the sequence's tokens so far | `td.BatchSampler` and `td.BeamSearch` |
| text | a tokenizer | the engine: `td.LLM`, the command line and the server |
| model | the model and its KV cache | the engine |
)";

struct ReferenceSection {
  ParamScope scope;
  std::string_view title;
};

constexpr std::array<ReferenceSection, 3> kReferenceSections{{
    {ParamScope::sampling, "Sampling"},
    {ParamScope::always, "Any strategy"},
    {ParamScope::beam_search, "Beam search"},
}};

std::string parameter_reference() {
  std::string page(kReferenceHead);
  for (const auto& [scope, title] : kReferenceSections) {
    page += fmt::format(
        "\n## {}\n\n| Name | Values | When unset | Needs | Meaning |\n|---|---|---|---|---|\n",
        title);
    for (const Parameter& parameter : parameters()) {
      if (parameter.scope != scope) continue;
      const std::string range = parameter.range_text();
      page += fmt::format("| `{}` | {}{} | {} | {} | {} |\n", parameter.name, parameter.type_text(),
                          range.empty() ? "" : ", " + range, parameter.when_unset,
                          to_string(parameter.needs), parameter.help);
    }
  }
  return page;
}

constexpr std::string_view kOptionsHead = R"(# Options

`scripts/run options > docs/reference/options.md` writes this page from the tables in
`src/options/table.cpp` and `src/cli/serve_command.cpp`.

| Where | Written as | Takes |
|---|---|---|
| `tokendraw serve` | `--max-seq-len 4096`, `--no-enable-prefix-caching` | every section |
| its YAML file, and a Ray Serve config | `max_seq_len: 4096` | the same; Ray [refuses a few](../guide/scaling.md) |
| `tokendraw generate` and `chat` | the same flags | from Model to Limits of guided decoding |
| Python | `LLM(model, max_seq_len=4096)` | the same, with `chat_template` as text and `chat_template_kwargs` as a dict; `None` is the default |
| C++ | the fields of `EngineSettings`, in `tokendraw/load.h` | the same, `max_queue_size` and `handover_key` |

The defaults below are the server's. Elsewhere `first_cache_tokens` is 512. `generate`, `chat` and
Python have one caller, so their `prefix_reuse` is `any`. The `prompt_cache_bytes` of `generate` is 0,
and the `generation_config` of `chat` is `auto`.
)";

std::string option_reference(const Command& serve) {
  std::string page(kOptionsHead);
  std::set<std::string> groups;
  for (const Option& first : serve.flags) {
    if (!groups.insert(first.group).second) continue;
    std::string title = first.group;
    for (char& letter : title | std::views::drop(1))
      letter = static_cast<char>(std::tolower(letter));
    page += "\n## " + title + "\n\n| Name | Values | Default | Meaning |\n|---|---|---|---|\n";
    for (const Option& option : serve.flags) {
      if (option.group != first.group) continue;
      std::string values = option.values.empty() ? option.value_name : option.values;
      std::ranges::replace(values, '|', '/');  // A bar would end the cell.
      page += fmt::format("| `{}` | {} | {} | {} |\n", option.name, values, option.value_text(),
                          option.help);
    }
  }
  return page;
}

Command page_command(const std::string& name, const char* word, std::function<std::string()> page) {
  return {.name = name,
          .summary = "Print the reference of all " + name + ", as Markdown",
          .examples = "  tokendraw " + name + " | grep " + word,
          .run = [page = std::move(page)](const Command&) {
            print(page());
            return 0;
          }};
}

}  // namespace

Command parameters_command() { return page_command("parameters", "penalty", parameter_reference); }

Command options_command(Command (*serve)()) {
  return page_command("options", "cache", [serve] { return option_reference(serve()); });
}

}  // namespace tokendraw::cli
