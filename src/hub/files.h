// Files of the hub's cache, which other processes may be reading or writing too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace tokendraw::hub {

// A file that is open to read and write, made with its folders if need be. Failures are
// std::system_error.
class File {
 public:
  explicit File(std::filesystem::path path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  // Takes the flock that huggingface_hub takes, until this is destroyed or the process ends. Calls
  // `before_waiting` if another holds it.
  void lock(const std::function<void()>& before_waiting);

  std::uint64_t size() const;
  void write_at(std::uint64_t offset, std::string_view bytes);
  void truncate(std::uint64_t size);

  // Flushes first, so that not even a power cut leaves part of the file under its new name.
  void publish_as(const std::filesystem::path& path);

 private:
  void check(bool succeeded, const std::string& action) const;

  std::filesystem::path path_;
  int descriptor_;
};

// Empty if the file cannot be read.
std::string read_file(const std::filesystem::path& path);

// Readers see the old content or the new, never a part.
void replace_file(const std::filesystem::path& path, std::string_view content);

}  // namespace tokendraw::hub
