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
        has_place_(true) {}

  bool has_place() const { return has_place_; }

 private:
  bool has_place_ = false;
};

// Runs `work`, and gives this place to a GuideError that has none.
template <class Work>
auto blaming(std::string_view keyword, const std::string& path, Work&& work) {
  try {
    return work();
  } catch (const GuideError& refusal) {
    if (refusal.has_place()) throw;
    throw GuideError(keyword, path, refusal.what());
  }
}

}  // namespace tokendraw::guide
