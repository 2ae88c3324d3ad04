#pragma once

#include <fmt/format.h>

#include <exception>
#include <string>
#include <vector>

namespace tokendraw::bench {

// A benchmark's positional arguments.
struct Arguments {
  std::vector<std::string> given;

  std::string at(std::size_t index, const std::string& usual) const {
    return index < given.size() ? given[index] : usual;
  }
};

// Returns the exit status, and prints what `run` throws.
inline int run_program(int argc, char** argv, void (*run)(const Arguments&)) {
  try {
    run({{argv + 1, argv + argc}});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}

}  // namespace tokendraw::bench
