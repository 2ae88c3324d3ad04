#include "hub/download.h"

#include "hub/files.h"
#include "text/digest.h"

namespace tokendraw::hub {
namespace {

// SHA-256 of a large file; of any other, the SHA-1 that Git gives it.
std::string checksum_of(const std::filesystem::path& path, const RemoteFile& file) {
  const bool is_git_blob = file.lfs_sha256.empty();
  Digest digest(is_git_blob ? "SHA1" : "SHA256");
  if (is_git_blob) digest.add("blob " + std::to_string(file.size) + '\0');
  digest.add_file(path);  // A failed read shows as a wrong checksum.
  std::string hex;
  for (const unsigned char byte : digest.finish()) {
    hex += "0123456789abcdef"[byte >> 4];
    hex += "0123456789abcdef"[byte & 15];
  }
  return hex;
}

// Resumes after a broken connection.
void fill(File& part, Client& client, const Download& download) {
  const std::string task = "Downloading " + download.subject;
  const std::uint64_t total = download.file.size;
  const auto write = [&](std::uint64_t offset, std::string_view bytes) {
    if (offset + bytes.size() > total) {
      throw std::runtime_error(download.subject + ": the hub sent more bytes than it had listed");
    }
    part.write_at(offset, bytes);
    client.hooks().progress(task, offset + bytes.size(), total);
  };
  const auto get_the_rest = [&] {
    if (part.size() < total) client.get(download.subject, download.url_path, part.size(), write);
    if (part.size() < total) throw Unreachable(download.subject + ": the download ended early");
  };
  client.with_retries(get_the_rest, [&] { return part.size(); });
}

}  // namespace

void download_blob(Client& client, const Download& download) {
  const std::filesystem::path part_path = download.blob.string() + ".incomplete";
  File part(part_path);
  // Bytes left by an earlier process may be corrupt, so a resumed download gets a second try.
  for (int tries = part.size() > 0 ? 2 : 1; tries > 0; --tries) {
    fill(part, client, download);
    if (checksum_of(part_path, download.file) == download.file.checksum()) {
      part.publish_as(download.blob);
      return;
    }
    part.truncate(0);
  }
  std::filesystem::remove(part_path);
  throw std::runtime_error(download.subject + ": the download does not match its checksum");
}

}  // namespace tokendraw::hub
