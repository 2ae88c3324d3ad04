#pragma once

#include <string>
#include <vector>

#include "server/http/protocol.h"

namespace tokendraw::server {

// Keeps web pages of other sites out. A browser names such a page in Origin. With DNS rebinding the
// page points its own name at loopback to pass for this server, and that name then shows in Host.
struct SiteGuard {
  bool on_loopback = true;
  std::vector<std::string> allowed_hosts;  // Further names of this server, such as a proxy's.

  void check(const HttpRequest& request) const;  // Throws an ApiError.
};

}  // namespace tokendraw::server
