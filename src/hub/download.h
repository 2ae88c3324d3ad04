#pragma once

#include <filesystem>
#include <string>

#include "hub/listing.h"
#include "tokendraw/load.h"

namespace tokendraw::hub {

struct Download {
  std::string subject;  // For progress and errors.
  std::string url_path;
  RemoteFile file;
  std::filesystem::path blob;
};

// Continues BLOB.incomplete, and names it BLOB once its checksum is right. The caller holds the
// blob's lock.
void download_blob(const Settings& settings, const Download& download, const Progress& progress);

}  // namespace tokendraw::hub
