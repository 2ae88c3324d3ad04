// Which files a model has at one commit, with their sizes and checksums: from the hub or the cache.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "hub/client.h"

namespace tokendraw::hub {

struct RemoteFile {
  std::uint64_t size = 0;
  std::string blob_id;     // Git's SHA-1.
  std::string lfs_sha256;  // For large files.
  std::string xet_hash;    // Kept for huggingface_hub.

  // Also the file's name in the cache's blobs folder.
  const std::string& checksum() const { return lfs_sha256.empty() ? blob_id : lfs_sha256; }

  // The hub hides a gated model's checksums from those without access.
  bool has_checksum() const;
};

// The files of one commit. No name in it can lead out of a folder.
struct Listing {
  std::string commit;
  std::map<std::string, RemoteFile> files;
};

bool is_commit(std::string_view text);

// Lists a commit, or the one that a branch or a tag now stands for. It tries once.
Listing request_listing(Client& client, const std::string& name, const std::string& revision);

// These two use the format of huggingface_hub's trees/COMMIT.json. A listing that is damaged or
// lacks a checksum is neither loaded nor saved.
std::optional<Listing> load_listing(const std::filesystem::path& path, const std::string& commit);
void save_listing(const std::filesystem::path& path, const Listing& listing);

}  // namespace tokendraw::hub
