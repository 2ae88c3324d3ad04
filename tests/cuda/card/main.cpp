// Runs the tests whose names contain an argument, or with no arguments all of them.

#include <gtest/gtest.h>

#include <algorithm>

#include "tokendraw/cuda.h"

int main(int argc, char** argv) try {
  tokendraw::cuda::require_device();
  int run = 0, failed = 0;
  for (const auto& [name, body] : testing::registry().tests) {
    const auto is_named = [&](const char* part) { return name.find(part) != std::string::npos; };
    if (argc > 1 && std::none_of(argv + 1, argv + argc, is_named)) continue;
    testing::registry().failures = 0;
    // Flushed, so that a test that hangs or crashes has been named.
    std::cout << "RUN " << name << '\n' << std::flush;
    try {
      body();
    } catch (const std::exception& error) {
      std::cout << "threw: " << error.what() << '\n';
      ++testing::registry().failures;
    }
    ++run;
    if (testing::registry().failures == 0) continue;
    std::cout << "FAILED " << name << '\n';
    ++failed;
  }
  std::cout << run - failed << " of " << run << " tests passed\n";
  return run > 0 && failed == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
