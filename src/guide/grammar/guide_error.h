#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace tokendraw::guide {

// Why a guide cannot be followed.
class GuideError : public std::runtime_error {
 public:
  explicit GuideError(const std::string& problem) : std::runtime_error(problem) {}

  GuideError(std::string_view keyword, const std::string& path, const std::string& problem)
      : std::runtime_error("`" + std::string(keyword) + "` at " + path + ": " + problem),
        has_location_(true) {}

  bool has_location() const { return has_location_; }

 private:
  bool has_location_ = false;
};

// Runs `work`. A GuideError that names no keyword yet is thrown again with this one and its path.
template <class Work>
auto blaming(std::string_view keyword, const std::string& path, Work&& work) {
  try {
    return work();
  } catch (const GuideError& error) {
    if (error.has_location()) throw;
    throw GuideError(keyword, path, error.what());
  }
}

}  // namespace tokendraw::guide
