#include "llama/import/safetensors.h"

#include <algorithm>

#include "llama/import/json_value.h"

namespace tokendraw::llama {
namespace {

std::string read_header(const std::filesystem::path& file) {
  std::uint64_t length = 0;
  read_bytes(file, 0, &length, sizeof length);
  if (length > kMaxJsonBytes) damaged(file, "it has no safetensors header");
  if (length > std::filesystem::file_size(file)) damaged(file, "it is cut short");
  std::string header(length, '\0');
  read_bytes(file, sizeof length, header.data(), length);
  return header;
}

StoredTensor describe(const std::filesystem::path& file, const JsonValue& entry,
                      std::uint64_t data_start) {
  StoredTensor tensor{file, entry["dtype"].text()};
  const std::int64_t begin = entry["data_offsets"].at(0).integer(0, kMaxTensorBytes);
  const std::int64_t end = entry["data_offsets"].at(1).integer(begin, kMaxTensorBytes);
  tensor.offset = data_start + begin;
  tensor.bytes = end - begin;
  double bytes = tensor.element_bytes();  // Exact up to kMaxTensorBytes, and cannot wrap.
  entry["shape"].for_each_item([&](const JsonValue& length) {
    tensor.shape.push_back(length.integer(0, kMaxTensorBytes));
    bytes *= static_cast<double>(tensor.shape.back());
  });
  if (tensor.is_float() && bytes != static_cast<double>(tensor.bytes)) {
    entry.fail("is damaged: its shape and its size disagree");
  }
  return tensor;
}

}  // namespace

void add_safetensors(const std::filesystem::path& file, StoredTensors& tensors) {
  const std::string header = read_header(file);
  const std::uint64_t data_start = sizeof(std::uint64_t) + header.size();
  std::vector<std::pair<std::uint64_t, std::uint64_t>> extents;
  JsonValue::parse(header, file.filename().string())
      .for_each_field([&](const std::string& name, const JsonValue& entry) {
        if (name == "__metadata__") return;
        const auto [added, is_new] = tensors.emplace(name, describe(file, entry, data_start));
        if (!is_new) entry.fail("is in another shard too");
        extents.emplace_back(added->second.offset, added->second.bytes);
      });

  std::ranges::sort(extents);
  std::uint64_t end = data_start;
  for (const auto& [offset, bytes] : extents) {
    if (offset != end) damaged(file, "its tensors overlap or leave a gap");
    end += bytes;
  }
  if (const std::uintmax_t size = std::filesystem::file_size(file); size != end) {
    damaged(file, "it has " + std::to_string(size) + " bytes, not " + std::to_string(end));
  }
}

}  // namespace tokendraw::llama
