// Downloads one file into the hub cache. It resumes after an interruption, and checks the checksum.
#pragma once

#include <filesystem>
#include <string>

#include "hub/client.h"
#include "hub/listing.h"

namespace tokendraw::hub {

struct Download {
  std::string subject;  // For progress and errors.
  std::string url_path;
  RemoteFile file;
  std::filesystem::path blob;
};

// Continues BLOB.incomplete, and names it BLOB once its checksum is right. The caller holds the
// blob's lock.
void download_blob(Client& client, const Download& download);

}  // namespace tokendraw::hub
