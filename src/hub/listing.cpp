#include "hub/listing.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "hub/files.h"
#include "hub/text.h"

namespace tokendraw::hub {
namespace {

using nlohmann::json;

constexpr std::size_t kMaxListingBytes = 64 << 20;
constexpr int kMaxPages = 1000;
constexpr int kTreeFormatVersion = 1;

bool is_hex(std::string_view text, std::size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool has_all_checksums(const Listing& listing) {
  return std::ranges::all_of(listing.files,
                             [](const auto& entry) { return entry.second.has_checksum(); });
}

void add_page(Listing& listing, const json& page) {
  for (const json& entry : page.get_ref<const json::array_t&>()) {
    const std::string path = entry.at("path");
    if (entry.at("type") != "file" || !stays_inside(path)) continue;
    const auto lfs = entry.find("lfs");
    listing.files[path] = {
        .size = entry.at("size"),
        .blob_id = entry.at("oid"),
        .lfs_sha256 = lfs != entry.end() && lfs->is_object() ? lfs->value("oid", "") : "",
        .xet_hash = entry.value("xetHash", ""),
    };
  }
}

}  // namespace

bool RemoteFile::has_checksum() const { return is_hex(checksum(), lfs_sha256.empty() ? 40 : 64); }

bool is_commit(std::string_view text) { return is_hex(text, 40); }

Listing request_listing(Client& client, const std::string& name, const std::string& revision) {
  const auto unusable = [&](const std::string& why) {
    return std::runtime_error(name + ": " + client.settings().endpoint +
                              " did not answer as a hub does: " + why);
  };
  std::size_t total_bytes = 0;
  std::string query;
  const auto get = [&](const std::string& path) {
    std::string body;
    query = client.get(name, "/api/models/" + name + path, 0,
                       [&](std::uint64_t, std::string_view bytes) {
                         total_bytes += bytes.size();
                         if (total_bytes > kMaxListingBytes) throw unusable("the list is too long");
                         body += bytes;
                       });
    return json::parse(body);
  };
  try {
    Listing listing{revision};
    if (!is_commit(revision)) listing.commit = get("/revision/" + escape(revision)).at("sha");
    if (!is_commit(listing.commit)) throw unusable("the commit id is malformed");
    query = "?recursive=true&expand=false";
    for (int pages = 0; !query.empty(); ++pages) {
      if (pages == kMaxPages) throw unusable("the list has too many pages");
      add_page(listing, get("/tree/" + listing.commit + query));
    }
    return listing;
  } catch (const json::exception& error) {
    throw unusable(printable(std::string(error.what()).substr(0, 200)));
  }
}

std::optional<Listing> load_listing(const std::filesystem::path& path, const std::string& commit) {
  try {
    const json tree = json::parse(read_file(path));
    if (tree.at("format_version") != kTreeFormatVersion) return std::nullopt;
    Listing listing{commit};
    for (const auto& [name, entry] : tree.at("files").items()) {
      if (!stays_inside(name)) continue;
      listing.files[name] = {entry.at("size"), entry.at("blob_id"), entry.value("lfs_sha256", "")};
    }
    if (!has_all_checksums(listing)) return std::nullopt;
    return listing;
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

void save_listing(const std::filesystem::path& path, const Listing& listing) {
  if (!has_all_checksums(listing)) return;
  json files = json::object();
  for (const auto& [name, file] : listing.files) {
    json& entry = files[name];
    entry["size"] = file.size;
    entry["blob_id"] = file.blob_id;
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
    if (file.lfs_sha256.empty()) continue;
    entry["lfs_sha256"] = file.lfs_sha256;
    entry["lfs_size"] = file.size;
  }
  replace_file(path, json{{"format_version", kTreeFormatVersion}, {"files", files}}.dump(1));
}

}  // namespace tokendraw::hub
