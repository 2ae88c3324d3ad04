// A setting as data: a name, and a field that is read and written as text. Flags, the YAML file and
// Python's keywords all go through set(), so they share its checks and its messages.
//
//   std::size_t threads = 4;
//   const Option option = count_option("threads", &threads, {1, 512}, "Threads for the pass");
//   option.set("0");  // Throws "threads: must be an integer from 1 to 512, got "0"".
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tokendraw {

struct Option {
  std::string name;        // With underscores.
  std::string value_name;  // Such as FILE. N is a count, and none is a switch: "true" or "false".
  std::string help;
  std::function<void(const std::string& text)> set;  // Once for each use. Throws InvalidRequest.
  std::function<std::string()> get = [] { return std::string(); };  // Empty while it is unset.
  std::string when_unset;                                           // What happens then, in words.
  std::string values;  // What set() takes, in words, if value_name does not say.
  std::string group;   // Its heading in the help and the reference.
  bool shapes_results = true;

  bool is_switch() const { return value_name.empty(); }
  bool is_count() const { return value_name == "N"; }
  std::string value_text() const { return get().empty() ? when_unset : get(); }
};

using Options = std::vector<Option>;

void add_group(Options& options, const std::string& group, Options more);

struct CountRange {
  std::size_t least = 1;
  std::size_t most = SIZE_MAX;
};

using CountField =
    std::variant<std::size_t*, std::optional<std::size_t>*, std::uint16_t*, std::chrono::seconds*,
                 std::chrono::milliseconds*, std::chrono::microseconds*>;

// The rest make an option of a field, which must outlive it.

// A field that starts outside its range, as a 0 for "choose one" does, counts as unset.
Option count_option(const std::string& name, CountField field, CountRange range, std::string help,
                    std::string when_unset = "");
Option switch_option(const std::string& name, bool* field, std::string help);
Option text_option(std::string name, std::string* field, std::string value_name, std::string help,
                   std::string when_unset = "");

// What choice_option() needs whatever its field's type: the choices as "a|b", and the place of a
// text among them, which throws InvalidRequest(name) if it has none.
std::string listed(const std::vector<std::string>& choices);
std::size_t choice_index(const std::string& name, const std::vector<std::string>& choices,
                         const std::string& text);

// A string holds the choice itself. For an enum or a bool, `choices` spell its values in order.
template <typename T>
Option choice_option(const std::string& name, T* field, const std::vector<std::string>& choices,
                     std::string help, std::string when_unset = "") {
  Option option{name, listed(choices), std::move(help), {}, {}, std::move(when_unset)};
  if constexpr (std::is_same_v<T, std::string>) {
    option.set = [=](const auto& text) { *field = choices[choice_index(name, choices, text)]; };
    option.get = [=] { return *field; };
  } else {
    option.set = [=](const auto& text) { *field = T(choice_index(name, choices, text)); };
    option.get = [=] { return choices.at(static_cast<std::size_t>(*field)); };
  }
  return option;
}

// Sends each value through `check` first, which returns the text to set or throws InvalidRequest.
using TextCheck = std::string (*)(const char* name, const std::string& text);
Option with_check(Option option, TextCheck check);

// Marks an option that leaves the results as they are, as one for speed or memory does. A batch may
// be resumed with another value of it.
Option neutral(Option option);

}  // namespace tokendraw
