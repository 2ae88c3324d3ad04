// hub_probe NAME [FILE...] prints the path of each file, or with none the model's list of files.

#include <iostream>

#include "hub/hub.h"

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  try {
    tokendraw::hub::Repository repository(argv[1], [](auto task, auto done, auto total) {
      std::cerr << task << ' ' << done << '/' << total << '\n';
    });
    if (argc == 2) {
      for (const auto& file : repository.files()) std::cout << file << '\n';
    }
    for (int i = 2; i < argc; ++i) std::cout << repository.fetch(argv[i]).string() << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
