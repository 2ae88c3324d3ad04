// hub_probe NAME [FILE...] prints the path of each file, or with none the model's list of files.
// The FILE --gguf is the GGUF model that NAME stands for. It prints its waits, and skips them.

#include <iostream>

#include "hub/gguf.h"

int main(int argc, char** argv) {
  using namespace tokendraw::hub;
  if (argc < 2) return 2;
  const Hooks hooks{
      .progress = [](auto task, auto done,
                     auto total) { std::cerr << task << ' ' << done << '/' << total << '\n'; },
      .notice = [](auto line) { std::cerr << "notice: " << line << '\n'; },
      .sleep = [](auto time) { std::cerr << "sleep: " << time.count() << '\n'; },
  };
  try {
    const Reference reference = parse_reference(argv[1], "");
    Repository repository(reference, hooks);
    if (argc == 2) {
      for (const auto& file : repository.files()) std::cout << file << '\n';
    }
    for (int i = 2; i < argc; ++i) {
      const std::string file = argv[i];
      const auto path =
          repository.fetch(file == "--gguf" ? fetch_gguf(repository, reference.selector) : file);
      std::cout << path.string() << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
