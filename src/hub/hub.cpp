#include "hub/hub.h"

#include <algorithm>
#include <cctype>
#include <stdexcept>
#include <utility>

#include "hub/download.h"
#include "hub/files.h"
#include "hub/text.h"

namespace tokendraw::hub {
namespace {

namespace fs = std::filesystem;

bool is_name_part(std::string_view part) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  return !part.empty() && part.size() <= 96 && part.front() != '.' &&
         part.find("--") == part.npos && std::ranges::all_of(part, is_allowed);
}

std::string folder_name(const std::string& name) {
  const std::size_t slash = name.find('/');
  if (slash == std::string::npos && is_name_part(name)) return "models--" + name;
  const std::string owner = name.substr(0, slash);
  const std::string model = name.substr(slash + 1);
  if (is_name_part(owner) && is_name_part(model)) return "models--" + owner + "--" + model;
  throw std::runtime_error(name + ": not a file, a folder or a Hugging Face name (OWNER/MODEL)");
}

std::runtime_error not_cached(const std::string& subject, const Settings& settings) {
  return std::runtime_error(subject + ": not in " + settings.cache.string() +
                            ", and HF_HUB_OFFLINE forbids a download");
}

}  // namespace

Repository::Repository(const Reference& reference, Hooks hooks)
    : client_(std::move(hooks)),
      name_(reference.repository),
      revision_(reference.revision),
      folder_(client_.settings().cache / folder_name(name_)) {
  if (!stays_inside(revision_)) {
    throw std::runtime_error(name_ + ": " + printable(revision_) + " cannot be a revision");
  }
  const std::string commit = is_commit(revision_) ? revision_ : read_file(ref_file()).substr(0, 40);
  if (!is_commit(commit) || !fs::is_directory(folder_ / "snapshots" / commit)) {
    if (refresh()) return;
    throw not_cached(revision_ == "main" ? name_ : name_ + ": revision " + revision_,
                     client_.settings());
  }
  if (auto listing = load_listing(tree_file(commit), commit)) {
    use(std::move(*listing));
    if (commit == revision_) may_refresh_ = false;
    return;
  }
  // huggingface_hub caches single files without a listing, so there may be more than these.
  list_snapshot(commit);
  try {
    if (may_refresh_) list_from_hub(commit);
  } catch (const std::runtime_error&) {
    // Do without the hub, or with a read-only cache.
    if (files_.empty()) refresh();
  }
}

bool Repository::refresh() {
  if (!std::exchange(may_refresh_, false)) return false;
  client_.with_retries([&] { list_from_hub(revision_); });
  must_save_ref_ = !is_commit(revision_);
  return true;
}

bool Repository::is_cached(const std::string& file) const {
  const auto found = listing_.files.find(file);
  if (found == listing_.files.end()) return false;
  // Its blob may have come with another commit.
  return fs::exists(snapshot_file(file)) ||
         (found->second.has_checksum() && fs::exists(folder_ / "blobs" / found->second.checksum()));
}

fs::path Repository::snapshot_file(const std::string& file) const {
  return folder_ / "snapshots" / listing_.commit / file;
}

fs::path Repository::tree_file(const std::string& commit) const {
  return folder_ / "trees" / (commit + ".json");
}

void Repository::use(Listing listing) {
  listing_ = std::move(listing);
  files_.clear();
  for (const auto& [file, remote] : listing_.files) files_.push_back(file);
}

void Repository::list_from_hub(const std::string& revision) {
  use(request_listing(client_, name_, revision));
  save_listing(tree_file(listing_.commit), listing_);
}

void Repository::list_snapshot(const std::string& commit) {
  const fs::path snapshot = folder_ / "snapshots" / commit;
  Listing listing{commit};
  for (const auto& entry : fs::recursive_directory_iterator(snapshot)) {
    if (entry.is_regular_file()) listing.files[entry.path().lexically_relative(snapshot)] = {};
  }
  use(std::move(listing));
}

fs::path Repository::fetch(const std::string& file) {
  if (!listing_.files.contains(file)) refresh();
  may_refresh_ = false;
  fs::path link = snapshot_file(file);
  if (client_.settings().offline && !is_cached(file))
    throw not_cached(name_ + "/" + file, client_.settings());
  if (!listing_.files.contains(file))
    throw std::runtime_error(name_ + " has no file named " + file);
  if (!fs::exists(link)) download(file, link);
  if (std::exchange(must_save_ref_, false)) replace_file(ref_file(), listing_.commit);
  return link;
}

void Repository::download(const std::string& file, const fs::path& link) {
  const RemoteFile& remote = listing_.files.at(file);
  const Download request{
      .subject = name_ + "/" + file,
      .url_path = "/" + name_ + "/resolve/" + listing_.commit + "/" + escape_path(file),
      .file = remote,
      .blob = folder_ / "blobs" / remote.checksum(),
  };
  if (!remote.has_checksum()) {
    // The request is made only for its error: for a gated model, the hub's reply says so.
    const auto fail = [&](auto...) {
      throw std::runtime_error(request.subject + ": the hub lists no valid checksum for it");
    };
    client_.get(request.subject, request.url_path, 0, fail);
    fail();
  }

  File lock(client_.settings().cache / ".locks" / folder_.filename() /
            (remote.checksum() + ".lock"));
  lock.lock([&] {
    client_.hooks().progress("Waiting for another download of " + request.subject, 0, remote.size);
  });
  if (!fs::exists(request.blob)) download_blob(client_, request);
  if (!fs::exists(link)) {
    fs::create_directories(link.parent_path());
    fs::remove(link);  // A dangling link, if its blob was deleted.
    fs::create_symlink(request.blob.lexically_relative(link.parent_path()), link);
  }
}

}  // namespace tokendraw::hub
