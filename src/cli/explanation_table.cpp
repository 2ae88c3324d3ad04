#include "cli/explanation_table.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace tokendraw::cli {

std::string explanation_table(Explanation explanation) {
  std::ranges::stable_partition(explanation.values,
                                [](const auto& value) { return value.source != "default"; });
  std::size_t name_width = 0;
  std::size_t value_width = 0;
  for (const Explanation::Value& value : explanation.values) {
    name_width = std::max(name_width, value.parameter->name.size());
    value_width = std::max(value_width, value.text.size());
  }
  std::string text =
      fmt::format("strategy: {} ({})\n\n", to_string(explanation.strategy), explanation.reason);
  for (const Explanation::Value& value : explanation.values) {
    text += fmt::format("{:{}}  {:{}}  {}{}\n", value.parameter->name, name_width, value.text,
                        value_width, value.source,
                        value.no_effect.empty() ? "" : "; no effect: " + value.no_effect);
  }
  return text;
}

}  // namespace tokendraw::cli
