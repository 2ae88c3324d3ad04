#include "hub/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>
#include <system_error>
#include <utility>

namespace tokendraw::hub {

File::File(std::filesystem::path path) : path_(std::move(path)) {
  std::filesystem::create_directories(path_.parent_path());
  descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  check(descriptor_ >= 0, "open");
}

File::~File() { ::close(descriptor_); }

void File::check(bool succeeded, const std::string& action) const {
  if (succeeded) return;
  const int error = errno;
  throw std::system_error(error, std::generic_category(),
                          "cannot " + action + " " + path_.string());
}

void File::lock(const std::function<void()>& before_waiting) {
  // Where a file system has no locks, the checksum still keeps bad files out.
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  before_waiting();
  while (::flock(descriptor_, LOCK_EX) != 0) check(errno == EINTR, "lock");
}

std::uint64_t File::size() const {
  struct stat status{};
  check(::fstat(descriptor_, &status) == 0, "read");
  return status.st_size;
}

void File::write_at(std::uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    check(written > 0, "write");
    bytes.remove_prefix(written);
    offset += written;
  }
}

void File::truncate(std::uint64_t size) { check(::ftruncate(descriptor_, size) == 0, "write"); }

void File::publish_as(const std::filesystem::path& path) {
  check(::fsync(descriptor_) == 0, "write");
  std::filesystem::rename(path_, path);
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

void replace_file(const std::filesystem::path& path, std::string_view content) {
  File temporary(path.string() + "." + std::to_string(std::random_device()()) + ".tmp");
  temporary.write_at(0, content);
  temporary.publish_as(path);
}

}  // namespace tokendraw::hub
