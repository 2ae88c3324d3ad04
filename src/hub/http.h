#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "hub/settings.h"

namespace tokendraw::hub {

// The network or the hub failed in a way that is worth a retry.
class Unreachable : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Takes a chunk of the body, and its offset in the whole file.
using BodySink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

// Gets `path` under the endpoint, from byte `offset` on if the server can. Returns the query of the
// next page, if there is one. Errors begin with `subject`.
std::string http_get(const Settings& settings, const std::string& subject, const std::string& path,
                     std::uint64_t offset, const BodySink& sink);

// Percent-encodes all but the slashes.
std::string escape_path(std::string_view path);

// Text from a server, made safe for a terminal.
std::string printable(std::string text);

}  // namespace tokendraw::hub
