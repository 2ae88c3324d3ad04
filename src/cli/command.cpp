#include "cli/command.h"

#include <algorithm>
#include <charconv>
#include <memory>
#include <utility>

#include "tokendraw/error.h"

namespace tokendraw::cli {

void Command::add(const std::string& group, std::vector<Flag> more) {
  for (Flag& flag : more) {
    flag.group = group;
    flags.push_back(std::move(flag));
  }
}

Flag text_flag(std::string name, std::string value_name, std::string help, std::string& target) {
  return {std::move(name), std::move(value_name), std::move(help),
          [&target](const std::string& text) { target = text; }};
}

Flag switch_flag(std::string name, std::string help, bool& target) {
  auto set = [name, &target](const std::string& text) {
    if (text != "true" && text != "false") {
      throw InvalidRequest(name, "must be true or false, got \"" + text + '"');
    }
    target = text == "true";
  };
  return {std::move(name), "", std::move(help), std::move(set), target};
}

Flag count_flag(std::string name, std::string help, std::size_t& target, std::size_t least,
                std::size_t most) {
  auto set = [name, &target, least, most](const std::string& text) {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, target);
    if (error == std::errc() && stop == end && target >= least && target <= most) return;
    throw InvalidRequest(name, "must be an integer from " + std::to_string(least) + " to " +
                                   std::to_string(most) + ", got \"" + text + '"');
  };
  if (target != 0) help += " (default: " + std::to_string(target) + ")";
  return {std::move(name), "N", std::move(help), std::move(set)};
}

Flag unset_count_flag(std::string name, std::string help, std::size_t most,
                      std::function<void(std::size_t)> store) {
  const auto count = std::make_shared<std::size_t>();
  Flag flag = count_flag(std::move(name), std::move(help), *count, 0, most);
  flag.set = [count, set = flag.set, store = std::move(store)](const std::string& text) {
    set(text);
    store(*count);
  };
  return flag;
}

Flag choice_flag(std::string name, std::vector<std::string> choices, std::string help,
                 std::string& target) {
  std::string listed;
  for (const std::string& choice : choices) listed += (listed.empty() ? "" : "|") + choice;
  auto set = [name, choices = std::move(choices), listed, &target](const std::string& text) {
    if (std::ranges::find(choices, text) == choices.end()) {
      throw InvalidRequest(name, "must be one of " + listed + ", got \"" + text + '"');
    }
    target = text;
  };
  return {std::move(name), std::move(listed), std::move(help), std::move(set)};
}

std::string flag_spelling(std::string_view name) {
  std::string spelling = "--" + std::string(name);
  std::ranges::replace(spelling, '_', '-');
  return spelling;
}

}  // namespace tokendraw::cli
