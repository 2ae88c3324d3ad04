#include "llama/import/import.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "llama/gguf/keys.h"
#include "llama/import/generation_config.h"
#include "llama/import/tokenizer_json.h"
#include "llama/import/vision_tower.h"

namespace tokendraw::llama {
namespace {

namespace fs = std::filesystem;

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

void check(bool succeeded, const char* action, const fs::path& path) {
  if (succeeded) return;
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), action + (" " + path.string()));
}

File create(const fs::path& path) {
  File file(std::fopen(path.c_str(), "we"));
  check(file != nullptr, "cannot write", path);
  return file;
}

// Held until the file closes, so a process that is killed leaves no lock behind.
File lock(const fs::path& path) {
  File file = create(path);
  while (flock(fileno(file.get()), LOCK_EX) != 0) check(errno == EINTR, "cannot lock", path);
  return file;
}

std::string digest(const std::string& text) {
  std::string hex(16, '0');
  std::snprintf(hex.data(), hex.size() + 1, "%016zx", std::hash<std::string>()(text));
  return hex;
}

// Changes with any of the files, and with the importer's source. A file's change time moves even
// when a copy keeps its size and modification time.
std::string version_of(const std::vector<fs::path>& files) {
  std::string text = TOKENDRAW_IMPORTER_DIGEST;
  for (const fs::path& file : files) {
    struct stat status{};
    check(stat(file.c_str(), &status) == 0, "cannot read", file);
    text += fs::canonical(file).string();
    for (const std::int64_t value :
         {static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec}) {
      text += " " + std::to_string(value);
    }
  }
  return digest(text);
}

// An import's name holds its size, so one that a full disk or a copy has cut short is not taken.
std::string whole_name(const std::string& stem, std::uintmax_t size) {
  return stem + "-" + std::to_string(size) + ".gguf";
}

std::optional<fs::path> find_whole(const fs::path& folder, const std::string& stem) {
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
    if (entry.path().filename() == whole_name(stem, entry.file_size(missing))) return entry.path();
  }
  return std::nullopt;
}

void write_file(const fs::path& path, Architecture& model, const WeightType& type,
                const Progress& progress) {
  const File file = create(path);
  const std::string task = "Importing as " + std::string(type.name);
  std::uint64_t done = 0;
  write_gguf(model, type, [&](std::span<const char> bytes, std::uint64_t total) {
    check(std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1, "cannot write", path);
    done += bytes.size();
    if (progress) progress(task, done, total);
  });
  check(std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0, "cannot write", path);
}

}  // namespace

Architecture read_settings(const Checkpoint& checkpoint) {
  Architecture model = read_architecture(checkpoint.json("config.json"));
  write_vocabulary(read_tokenizer(checkpoint, model.vocab_size), model.vocab_size, model.metadata);
  write_sampling(read_generation_config(checkpoint.optional_json("generation_config.json")),
                 model.metadata);
  return model;
}

fs::path import_checkpoint(const Checkpoint& checkpoint, Imported part, std::string_view dtype,
                           const fs::path& cache, const Progress& progress) {
  const std::string label = fs::path(checkpoint.identity).filename().string().substr(0, 100);
  const fs::path folder = cache / (label + "-" + digest(checkpoint.identity));

  const bool is_tower = part == Imported::vision_tower;
  const auto read = is_tower ? read_vision_tower : read_settings;

  // What can be refused is refused before the larger files download.
  read_architecture(checkpoint.json("config.json"));
  std::vector<fs::path> files = checkpoint.settings_files();
  const std::string settings_version = version_of(files);
  std::optional<Architecture> model;
  if (!fs::exists(folder)) model = read(checkpoint);
  const std::vector<WeightFile> weight_files = checkpoint.weight_files();
  std::vector<fs::path> weights(weight_files.size());
  std::ranges::transform(weight_files, weights.begin(), &WeightFile::path);
  const std::string weights_version = version_of(weights);

  const std::string version = digest(settings_version + weights_version);
  const std::string stem = (is_tower ? "mmproj-" : "") +
                           std::string(is_automatic(dtype) ? "auto" : dtype) + "-" + version;
  if (const auto found = find_whole(folder, stem)) return *found;
  if (!model) model = read(checkpoint);
  match_tensors(read_tensors(weight_files), *model);

  fs::create_directories(folder);
  const File held = lock(folder / "lock");
  if (const auto found = find_whole(folder, stem)) return *found;
  const fs::path partial = folder / "partial";
  fs::path target;
  try {
    write_file(partial, *model, choose_type(*model, dtype), progress);
    target = folder / whole_name(stem, fs::file_size(partial));
    if (version_of(files) != settings_version || version_of(weights) != weights_version) {
      throw std::runtime_error("the checkpoint changed while it was imported");
    }
    fs::rename(partial, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove(partial, ignored);
    throw;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const bool is_outdated = name.starts_with(stem) || name.find(version) == name.npos;
    if (name.ends_with(".gguf") && is_outdated && entry.path() != target) fs::remove(entry);
  }
  return target;
}

}  // namespace tokendraw::llama
