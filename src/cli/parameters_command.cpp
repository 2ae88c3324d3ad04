#include <spdlog/fmt/fmt.h>

#include <array>

#include "cli/commands.h"
#include "cli/console.h"
#include "tokendraw/param_table.h"

namespace tokendraw::cli {
namespace {

constexpr std::string_view kReferenceHead = R"(# Parameters

`scripts/run parameters > docs/reference/parameters.md` writes this page from the table in
`src/params/table.cpp`.

The names are the same in C++ and in JSON, and are flags on the command line. In JSON, null is the
same as unset. NaN, infinity and ids outside the vocabulary are refused everywhere.
[semantics.md](semantics.md#which-strategy-runs) shows how the values choose a strategy.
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
    page += fmt::format("\n## {}\n\n| Name | Values | When unset | Meaning |\n|---|---|---|---|\n",
                        title);
    for (const Parameter& parameter : parameters()) {
      if (parameter.scope != scope) continue;
      const std::string range = parameter.range_text();
      page += fmt::format("| `{}` | {}{} | {} | {} |\n", parameter.name, parameter.type_text(),
                          range.empty() ? "" : ", " + range, parameter.when_unset, parameter.help);
    }
  }
  return page;
}

}  // namespace

Command parameters_command() {
  return {
      .name = "parameters",
      .summary = "Print the reference of all parameters, as Markdown",
      .examples = "  tokendraw parameters | grep penalty",
      .run =
          [](const Command&) {
            print(parameter_reference());
            return 0;
          },
  };
}

}  // namespace tokendraw::cli
