#include "llama/locate.h"

#include <algorithm>
#include <stdexcept>

#include "hub/gguf.h"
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

// `files` are sorted, and `folder` is empty or ends in a slash.
bool is_checkpoint(const std::vector<std::string>& files, const std::string& folder) {
  const auto has = [&](const char* file) {
    return std::ranges::binary_search(files, folder + file);
  };
  return has("config.json") && std::ranges::any_of(kWeightFiles, has);
}

// Names the GGUF files, if any, of a folder where a checkpoint was expected.
void refuse_gguf_collection(const std::vector<std::string>& files, const std::string& prefix) {
  std::string choices;
  for (const std::string& file : files) {
    if (file.ends_with(".gguf")) choices += "\n  " + prefix + file;
  }
  if (!is_checkpoint(files, "") && !choices.empty()) {
    throw std::runtime_error("name one of its GGUF files:" + choices);
  }
}

fs::path locate_local(const fs::path& path, const LoadOptions& options) {
  if (!options.revision.empty() && options.revision != "main") {
    throw std::runtime_error("revision is for models on the hub, and this is a local path");
  }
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

// A repository's checkpoint, if the selector is empty or a folder that has one; else a GGUF file.
fs::path locate_on_hub(const hub::Reference& reference, const LoadOptions& options) {
  hub::Repository repository(reference, {options.progress, options.notice});
  const std::string folder = reference.selector.empty() ? "" : reference.selector + "/";
  const auto has_checkpoint = [&] { return is_checkpoint(repository.files(), folder); };
  if (!has_checkpoint() && !hub::has_gguf_model(repository)) repository.refresh();
  if (!has_checkpoint() && (!folder.empty() || hub::has_gguf_model(repository))) {
    if (hub::has_gguf_model(repository)) refuse_dtype(options);
    return hub::fetch_gguf(repository, reference.selector);
  }
  const auto find = [&](const std::string& file) -> std::optional<fs::path> {
    if (!std::ranges::binary_search(repository.files(), folder + file)) return std::nullopt;
    return repository.fetch(folder + file);
  };
  // Each revision has its own import, or two that are in use would keep replacing each other.
  std::string identity = reference.repository;
  if (reference.revision != "main") identity += "@" + reference.revision;
  if (!folder.empty()) identity += ":" + reference.selector;
  return import_cached({identity, find}, options);
}

}  // namespace

fs::path locate_gguf(const std::string& name, const LoadOptions& options) {
  if (!is_automatic(options.dtype)) weight_type(options.dtype);
  if (fs::exists(name)) return locate_local(name, options);
  if (!hub::is_url(name) && looks_like_path(name.substr(0, name.find_first_of(":@")))) {
    throw std::runtime_error("no such file or folder");
  }
  return locate_on_hub(hub::parse_reference(name, options.revision), options);
}

}  // namespace tokendraw::llama
