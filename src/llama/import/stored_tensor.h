// Where a tensor lies in a checkpoint's file, of either format, and how to read it as floats.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace tokendraw::llama {

using TensorShape = std::vector<std::int64_t>;

inline constexpr std::int64_t kMaxTensorBytes = std::int64_t{1} << 50;
inline constexpr std::int64_t kSlabElements = 1 << 18;  // About how many are read at a time.

struct StoredTensor {
  std::filesystem::path file;
  std::string dtype;  // As safetensors names it.
  TensorShape shape;
  std::uint64_t offset = 0;  // From the start of the file.
  std::uint64_t bytes = 0;
  bool by_columns = false;  // PyTorch saves a transposed matrix as it lay in memory.

  int element_bytes() const;  // 0 for a type that we do not read.
  bool is_float() const { return element_bytes() != 0; }

  // Reads values.size() elements of a float tensor, from element `first` on: whole rows of a
  // matrix.
  void read(std::uint64_t first, std::span<float> values) const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// These throw std::runtime_error, which names the file.
[[noreturn]] void damaged(const std::filesystem::path& file, const std::string& problem);
void read_bytes(const std::filesystem::path& file, std::uint64_t offset, void* data,
                std::size_t size);

}  // namespace tokendraw::llama
