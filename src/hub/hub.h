// src/hub downloads models from the Hugging Face hub, into the cache that huggingface_hub uses and
// under the same locks, so that neither downloads what the other has:
//
//   models--OWNER--MODEL/
//     refs/REVISION               the commit in use for a branch or a tag
//     trees/COMMIT.json           its files, with their sizes and checksums (listing.h)
//     snapshots/COMMIT/FILE       a link to a blob
//     blobs/CHECKSUM              the content, named so only once it is verified (download.h)
//   .locks/models--OWNER--MODEL/CHECKSUM.lock
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hub/client.h"
#include "hub/listing.h"
#include "hub/reference.h"

namespace tokendraw::hub {

// One revision of one model. What is cached is used as it is, without the network. Failures are
// std::runtime_error.
class Repository {
 public:
  Repository(const Reference& reference, Hooks hooks);

  const std::string& name() const { return name_; }
  const Client& client() const { return client_; }

  // Sorted, and cached or not.
  const std::vector<std::string>& files() const { return files_; }
  bool is_cached(const std::string& file) const;

  // For when files() lacks something, which may have been added since the list was cached: asks
  // the hub again, and returns whether it did. It never does twice, offline, or after a fetch().
  bool refresh();

  // The file's path in the snapshot folder, after downloading it if need be.
  std::filesystem::path fetch(const std::string& file);

 private:
  void use(Listing listing);
  void list_from_hub(const std::string& revision);
  void list_snapshot(const std::string& commit);
  std::filesystem::path tree_file(const std::string& commit) const;
  std::filesystem::path ref_file() const { return folder_ / "refs" / revision_; }
  std::filesystem::path snapshot_file(const std::string& file) const;
  void download(const std::string& file, const std::filesystem::path& link);

  Client client_;
  std::string name_;
  std::string revision_;
  std::filesystem::path folder_;
  Listing listing_;
  std::vector<std::string> files_;
  bool may_refresh_ = !client_.settings().offline;
  bool must_save_ref_ = false;  // Once the commit has a file in the cache.
};

}  // namespace tokendraw::hub
