// The hub's settings from the environment, read as huggingface_hub reads them.
#pragma once

#include <filesystem>
#include <string>

namespace tokendraw::hub {

// HF_HOME, or its default.
std::filesystem::path home();

struct Settings {
  std::filesystem::path cache;
  std::string endpoint;  // With no slash at the end.
  std::string token;
  std::string ca_file;
  std::string ca_folder;
  std::string proxy;  // Empty leaves it to the variables that libcurl reads.
  long stall_seconds = 0;
  bool offline = false;

  static Settings from_environment();
};

}  // namespace tokendraw::hub
