#include "llama/locate.h"

#include <algorithm>
#include <stdexcept>

#include "hub/gguf.h"
#include "llama/import/import.h"
#include "llama/import/vision_tower.h"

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

ModelFiles import_cached(const Checkpoint& checkpoint, const LoadOptions& options) {
  const auto import = [&](Imported part) {
    return import_checkpoint(checkpoint, part, options.dtype, hub::home() / "tokendraw",
                             options.progress);
  };
  ModelFiles files{import(Imported::language_model)};
  if (options.mmproj.empty() && has_vision_tower(checkpoint))
    files.projector = import(Imported::vision_tower);
  return files;
}

// In order. A folder that cannot be listed has none.
std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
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

ModelFiles locate_local(const fs::path& path, const LoadOptions& options) {
  if (!options.revision.empty() && options.revision != "main") {
    throw std::runtime_error("revision is for models on the hub, and this is a local path");
  }
  if (fs::is_directory(path)) {
    refuse_gguf_collection(names_in(path), (path / "").string());
    return import_cached(Checkpoint::in_folder(path), options);
  }
  if (path.extension() == ".safetensors" || path.extension() == ".json") {
    throw std::runtime_error("name the checkpoint's folder, not a file in it");
  }
  if (!fs::is_regular_file(path)) throw std::runtime_error("not a regular file or a folder");
  refuse_dtype(options);
  const fs::path folder = fs::absolute(path).parent_path();
  const std::string projector =
      options.mmproj.empty() ? hub::projector_for(path.filename(), names_in(folder)) : "";
  return {path, projector.empty() ? fs::path() : folder / projector};
}

// A repository's checkpoint, if the selector is empty or a folder that has one; else a GGUF file.
ModelFiles locate_on_hub(const hub::Reference& reference, const LoadOptions& options) {
  hub::Repository repository(reference, {options.progress, options.notice});
  const std::string folder = reference.selector.empty() ? "" : reference.selector + "/";
  const auto has_checkpoint = [&] { return is_checkpoint(repository.files(), folder); };
  if (!has_checkpoint() && !hub::has_gguf_model(repository)) repository.refresh();
  if (!has_checkpoint() && (!folder.empty() || hub::has_gguf_model(repository))) {
    if (hub::has_gguf_model(repository)) refuse_dtype(options);
    const std::string model = hub::fetch_gguf(repository, reference.selector);
    const std::string projector =
        options.mmproj.empty() ? hub::projector_for(model, repository.files()) : "";
    return {repository.fetch(model), projector.empty() ? fs::path() : repository.fetch(projector)};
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

ModelFiles locate_named(const std::string& name, const LoadOptions& options) {
  if (!is_automatic(options.dtype)) weight_type(options.dtype);
  if (fs::exists(name)) return locate_local(name, options);
  if (!hub::is_url(name) && looks_like_path(name.substr(0, name.find_first_of(":@")))) {
    throw std::runtime_error("no such file or folder");
  }
  return locate_on_hub(hub::parse_reference(name, options.revision), options);
}

}  // namespace

ModelFiles locate_gguf(const std::string& name, const LoadOptions& options) {
  const bool names_projector = !options.mmproj.empty() && options.mmproj != "none";
  if (names_projector && !fs::is_regular_file(options.mmproj)) {
    throw std::runtime_error("mmproj: there is no file " + options.mmproj);
  }
  ModelFiles files = locate_named(name, options);
  if (names_projector) files.projector = options.mmproj;
  return files;
}

}  // namespace tokendraw::llama
