// One GET from the hub over libcurl, with errors that tell whether a retry is worth it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "hub/settings.h"

namespace tokendraw::hub {

// The network or the hub failed in a way that is worth a retry.
struct Unreachable : std::runtime_error {
  explicit Unreachable(const std::string& message, std::chrono::seconds wait = {})
      : std::runtime_error(message), asked_wait(wait) {}

  std::chrono::seconds asked_wait;  // 0 if the hub named none.
};

// The hub answered 401.
struct Unauthorized : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Takes a chunk of the body, and its offset in the whole file.
using BodySink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

// Gets `path` under the endpoint, from byte `offset` on if the server can. Returns the query of the
// next page, if there is one. Errors begin with `subject`.
std::string http_get(const Settings& settings, bool sends_token, const std::string& subject,
                     const std::string& path, std::uint64_t offset, const BodySink& sink);

}  // namespace tokendraw::hub
