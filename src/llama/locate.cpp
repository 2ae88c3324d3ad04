#include "llama/locate.h"

#include <algorithm>
#include <stdexcept>

#include "hub/hub.h"
#include "llama/import/import.h"

namespace tokendraw::llama {
namespace {

namespace fs = std::filesystem;

// OWNER/MODEL could be a path too. It is taken for one if the folder OWNER exists here.
bool looks_like_path(const std::string& name) {
  const fs::path path = name;
  return name.empty() || name.find_first_of("./~") == 0 || name.ends_with('/') ||
         std::ranges::count(name, '/') > 1 || path.extension() == ".gguf" ||
         path.extension() == ".safetensors" || fs::is_directory(path.parent_path());
}

void refuse_dtype(const LoadOptions& options) {
  if (!is_automatic(options.dtype)) {
    throw std::runtime_error("dtype is for checkpoints; a GGUF file keeps the type that it has");
  }
}

fs::path import_cached(const Checkpoint& checkpoint, const LoadOptions& options) {
  return import_checkpoint(checkpoint, options.dtype, hub::home() / "tokendraw", options.progress);
}

// Names the GGUF files, if any, of a place where a checkpoint was expected.
void refuse_gguf_collection(const std::vector<std::string>& files, const std::string& prefix) {
  const auto has = [&](const char* file) { return std::ranges::count(files, file) > 0; };
  const bool is_checkpoint =
      has("config.json") && (has("model.safetensors") || has("model.safetensors.index.json"));
  std::string choices;
  for (const std::string& file : files) {
    if (file.ends_with(".gguf")) choices += "\n  " + prefix + file;
  }
  if (!is_checkpoint && !choices.empty()) {
    throw std::runtime_error("name one of its GGUF files:" + choices);
  }
}

fs::path locate_local(const fs::path& path, const LoadOptions& options) {
  if (fs::is_directory(path)) {
    std::vector<std::string> files;
    for (const auto& entry : fs::directory_iterator(path)) files.push_back(entry.path().filename());
    std::ranges::sort(files);
    refuse_gguf_collection(files, (path / "").string());
    return import_cached(Checkpoint::in_folder(path), options);
  }
  if (path.extension() == ".safetensors" || path.extension() == ".json") {
    throw std::runtime_error("name the checkpoint's folder, not a file in it");
  }
  if (!fs::is_regular_file(path)) throw std::runtime_error("not a regular file or a folder");
  refuse_dtype(options);
  return path;
}

// libllama finds the other parts of NAME-00001-of-00003.gguf beside the first.
fs::path fetch_gguf(hub::Repository& repository, const std::string& file) {
  fs::path path = repository.fetch(file);
  const std::size_t number = file.rfind("-00001-of-");
  if (number == std::string::npos) return path;
  for (const std::string& part : std::vector(repository.files())) {
    if (part.size() == file.size() && part.starts_with(file.substr(0, number + 1)) &&
        part.ends_with(file.substr(number + 6))) {
      repository.fetch(part);
    }
  }
  return path;
}

}  // namespace

fs::path locate_gguf(const std::string& name, const LoadOptions& options) {
  if (!is_automatic(options.dtype)) weight_type(options.dtype);
  if (fs::exists(name)) return locate_local(name, options);
  const std::size_t colon = name.find(':');
  const std::string hub_name = name.substr(0, colon);
  if (looks_like_path(hub_name)) throw std::runtime_error("no such file or folder");
  if (colon != std::string::npos) {
    if (!name.ends_with(".gguf")) throw std::runtime_error("after the colon comes FILE.gguf");
    refuse_dtype(options);
  }

  hub::Repository repository(hub_name, options.progress);
  if (colon != std::string::npos) return fetch_gguf(repository, name.substr(colon + 1));
  refuse_gguf_collection(repository.files(), name + ":");
  const auto find = [&](const std::string& file) -> std::optional<fs::path> {
    if (!std::ranges::binary_search(repository.files(), file)) return std::nullopt;
    return repository.fetch(file);
  };
  return import_cached({name, find}, options);
}

}  // namespace tokendraw::llama
