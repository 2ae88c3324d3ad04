// src/hub downloads models from the Hugging Face hub, into the cache that huggingface_hub uses and
// under the same locks, so that neither downloads what the other has:
//
//   models--OWNER--MODEL/
//     refs/main                   the commit in use
//     trees/COMMIT.json           its files, with their sizes and checksums (listing.h)
//     snapshots/COMMIT/FILE       a link to a blob
//     blobs/CHECKSUM              the content, named so only once it is verified (download.h)
//   .locks/models--OWNER--MODEL/CHECKSUM.lock
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hub/listing.h"
#include "hub/settings.h"
#include "tokendraw/load.h"

namespace tokendraw::hub {

// The main branch of one model. What is cached is used as it is, without the network. Failures are
// std::runtime_error.
class Repository {
 public:
  // `name` is MODEL or OWNER/MODEL. `progress` may be empty.
  Repository(std::string name, Progress progress);

  // Sorted, and cached or not.
  const std::vector<std::string>& files() const { return files_; }

  // The file's path in the snapshot folder, after downloading it if need be.
  std::filesystem::path fetch(const std::string& file);

 private:
  void use(Listing listing);
  void list_from_hub(const std::string& commit);
  void list_snapshot(const std::string& commit);
  std::filesystem::path tree_file(const std::string& commit) const;
  void download(const std::string& file, const std::filesystem::path& link);

  Settings settings_ = Settings::from_environment();
  std::string name_;
  Progress progress_;
  std::filesystem::path folder_;
  Listing listing_;
  std::vector<std::string> files_;
  bool may_change_commit_ = true;  // Until the hub has named the newest, or a file is handed out.
  bool must_save_ref_ = false;     // Once the commit has a file in the cache.
};

}  // namespace tokendraw::hub
