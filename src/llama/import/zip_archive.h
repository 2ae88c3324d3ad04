// As much of ZIP and ZIP64 as it takes to read a file from torch.save.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace tokendraw::llama {

struct ZipEntry {
  std::uint64_t offset = 0;  // Of its bytes in the archive.
  std::uint64_t bytes = 0;
};

// The entries of a ZIP archive by name, each within the file. Throws std::runtime_error if it is
// damaged, or if an entry is compressed, which torch.save never does.
std::map<std::string, ZipEntry> read_zip_directory(const std::filesystem::path& file);

// Throws if the entry has more than `most` bytes.
std::string read_zip_entry(const std::filesystem::path& file, ZipEntry entry, std::uint64_t most);

}  // namespace tokendraw::llama
