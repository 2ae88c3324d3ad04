#include "options/option.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "tokendraw/error.h"

namespace tokendraw {
namespace {

[[noreturn]] void refuse_text(const std::string& name, const std::string& expected,
                              const std::string& text) {
  throw InvalidRequest(name, "must be " + expected + ", got \"" + text + '"');
}

template <typename T>
std::optional<std::size_t> count_of(const T& value) {
  if constexpr (requires { value.count(); }) {
    return value.count();
  } else {
    return value;
  }
}

}  // namespace

void add_group(Options& options, const std::string& group, Options more) {
  for (Option& option : more) options.emplace_back(std::move(option)).group = group;
}

Option count_option(const std::string& name, CountField field, CountRange range, std::string help,
                    std::string when_unset) {
  const std::string values = "an integer from " + std::to_string(range.least) +
                             (range.most == SIZE_MAX ? " up" : " to " + std::to_string(range.most));
  const auto fits = [range](std::size_t n) { return n >= range.least && n <= range.most; };
  const auto set = [=](const std::string& text) {
    std::size_t count = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, count);
    if (error != std::errc() || stop != end || !fits(count)) refuse_text(name, values, text);
    std::visit([&]<typename T>(T* target) { *target = T(count); }, field);
  };
  const auto get = [=] {
    const auto count = std::visit([](const auto* source) { return count_of(*source); }, field);
    return count && fits(*count) ? std::to_string(*count) : "";
  };
  return {name, "N", std::move(help), set, get, std::move(when_unset), values};
}

Option switch_option(const std::string& name, bool* field, std::string help) {
  const std::string values = "true or false";
  const auto set = [=](const std::string& text) {
    if (text != "true" && text != "false") refuse_text(name, values, text);
    *field = text == "true";
  };
  return {name, "", std::move(help), set, [=] { return *field ? "true" : "false"; }, "", values};
}

Option text_option(std::string name, std::string* field, std::string value_name, std::string help,
                   std::string when_unset) {
  const auto set = [=](const std::string& text) { *field = text; };
  const auto get = [=] { return *field; };
  return {std::move(name), std::move(value_name), std::move(help), set, get, std::move(when_unset)};
}

std::string listed(const std::vector<std::string>& choices) {
  std::string text;
  for (const std::string& choice : choices) text += (text.empty() ? "" : "|") + choice;
  return text;
}

std::size_t choice_index(const std::string& name, const std::vector<std::string>& choices,
                         const std::string& text) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) refuse_text(name, "one of " + listed(choices), text);
  return found - choices.begin();
}

Option with_check(Option option, TextCheck check) {
  option.set = [name = option.name, set = option.set, check](const std::string& text) {
    set(check(name.c_str(), text));
  };
  return option;
}

Option neutral(Option option) {
  option.shapes_results = false;
  return option;
}

}  // namespace tokendraw
