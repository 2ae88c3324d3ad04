// Other engines' names for our parameters. A protocol's Dialect accepts those of its own clients,
// and everywhere else they lead to a suggestion.
#pragma once

#include <string_view>
#include <vector>

namespace tokendraw {

// A protocol's name for a parameter, which answers to its own name too.
struct Alias {
  std::string_view name;
  std::string_view parameter;
  std::string_view key;  // If not empty, the parameter is an object, and the value this member.
};

std::vector<Alias> vllm_aliases();
std::vector<Alias> llama_cpp_aliases();
std::vector<Alias> lmi_aliases();
std::vector<Alias> triton_aliases();

}  // namespace tokendraw
