// The files of a transformers checkpoint, in a folder or on the hub.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "llama/import/json_value.h"
#include "llama/import/stored_tensor.h"

namespace tokendraw::llama {

// Where transformers looks for the weights, in order.
inline constexpr std::array<const char*, 4> kWeightFiles{
    "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
    "pytorch_model.bin.index.json"};

struct WeightFile {
  std::filesystem::path path;
  bool is_safetensors = true;  // Else PyTorch's.
};

struct Checkpoint {
  std::string identity;  // The hub's name for it, or the folder's full path.

  // The path of a file, which may first be downloaded; nothing if the checkpoint lacks it.
  std::function<std::optional<std::filesystem::path>(const std::string&)> find;

  static Checkpoint in_folder(const std::filesystem::path& folder);

  std::filesystem::path require(const std::string& file) const;
  JsonValue json(const std::string& file) const;
  JsonValue optional_json(const std::string& file) const;

  // Every file but the weights that an import reads.
  std::vector<std::filesystem::path> settings_files() const;
  std::vector<WeightFile> weight_files() const;
};

// Reads where the tensors lie. Throws std::runtime_error if a file is damaged.
StoredTensors read_tensors(const std::vector<WeightFile>& files);

}  // namespace tokendraw::llama
