#include "llama/import/checkpoint.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "llama/import/safetensors.h"
#include "llama/import/torch_file.h"

namespace tokendraw::llama {

namespace fs = std::filesystem;

Checkpoint Checkpoint::in_folder(const fs::path& folder) {
  const fs::path root = fs::canonical(folder);
  return {root.string(), [root](const std::string& file) -> std::optional<fs::path> {
            if (fs::is_regular_file(root / file)) return root / file;
            if (fs::exists(fs::symlink_status(root / file))) {
              throw std::runtime_error(file + " is a broken link, or not a file");
            }
            return std::nullopt;
          }};
}

fs::path Checkpoint::require(const std::string& file) const {
  if (auto path = find(file)) return *path;
  throw std::runtime_error(file + " is missing");
}

JsonValue Checkpoint::json(const std::string& file) const {
  return JsonValue::parse(read_text(require(file)), file);
}

JsonValue Checkpoint::optional_json(const std::string& file) const {
  return find(file) ? json(file) : JsonValue();
}

std::vector<fs::path> Checkpoint::settings_files() const {
  std::vector<fs::path> paths;
  for (const char* file :
       {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
        "special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "chat_template.json",
        "preprocessor_config.json", "processor_config.json"}) {
    if (auto path = find(file)) paths.push_back(*path);
  }
  if (find("tokenizer.json")) return paths;
  for (const char* file : {"tokenizer.model", "vocab.json", "merges.txt"}) {
    if (auto path = find(file)) paths.push_back(*path);
  }
  return paths;
}

std::vector<WeightFile> Checkpoint::weight_files() const {
  const auto name_in = [](const JsonValue& value, const char* place) {
    if (value.text().find('/') != std::string::npos) value.refuse(place);
    return value.text();
  };
  std::vector<std::string> choices(kWeightFiles.begin(), kWeightFiles.end());
  if (const JsonValue named = json("config.json")["transformers_weights"]) {
    choices = {name_in(named, "a file beside config.json")};
  }
  const auto found = std::ranges::find_if(
      choices, [&](const std::string& name) { return find(name).has_value(); });
  const std::string& name = found == choices.end() ? choices.front() : *found;
  std::set<std::string> shards;
  if (name.ends_with(".index.json")) {
    json(name)["weight_map"].for_each_field([&](const std::string&, const JsonValue& shard) {
      shards.insert(name_in(shard, "files beside the index"));
    });
  } else {
    shards.insert(name);
  }
  std::vector<WeightFile> files;
  files.reserve(shards.size());
  for (const std::string& shard : shards) {
    files.push_back({require(shard), shard.ends_with(".safetensors")});
  }
  return files;
}

StoredTensors read_tensors(const std::vector<WeightFile>& files) {
  StoredTensors tensors;
  for (const auto& [path, is_safetensors] : files) {
    std::string start(8, '\0');
    read_bytes(path, 0, start.data(), start.size());
    if (start == "version ") damaged(path, "it is a Git LFS pointer; run git lfs pull");
    (is_safetensors ? add_safetensors : add_torch_file)(path, tensors);
  }
  return tensors;
}

}  // namespace tokendraw::llama
