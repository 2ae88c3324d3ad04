// Why a guide cannot be followed, with the keyword and the path to blame where they are known.
#pragma once

#include <concepts>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tokendraw::guide {

class GuideError : public std::runtime_error {
 public:
  explicit GuideError(const std::string& problem) : std::runtime_error(problem) {}

  GuideError(std::string_view keyword, const std::string& path, const std::string& problem)
      : std::runtime_error("`" + std::string(keyword) + "` at " + path + ": " + problem),
        location_(std::make_shared<const Location>(Location{std::string(keyword), path})) {}

  bool has_location() const { return location_ != nullptr; }

  // Only if it has a location.
  const std::string& keyword() const { return location_->keyword; }
  const std::string& path() const { return location_->path; }

 private:
  struct Location {
    std::string keyword;
    std::string path;
  };

  std::shared_ptr<const Location> location_;  // Shared, so that copying the error cannot throw.
};

// Runs `work`. A GuideError that names no keyword yet is thrown again with this one and its path,
// which is a string or a function that finds it.
template <class Path, class Work>
auto blaming(std::string_view keyword, const Path& path, Work&& work) {
  try {
    return work();
  } catch (const GuideError& error) {
    if (error.has_location()) throw;
    if constexpr (std::invocable<Path>) {
      throw GuideError(keyword, path(), error.what());
    } else {
      throw GuideError(keyword, path, error.what());
    }
  }
}

}  // namespace tokendraw::guide
