// Keeps web pages of other sites out, and gives CORS headers to those that are let in.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/http/protocol.h"

namespace tokendraw::server {

// An origin as a browser writes it, such as http://localhost:3000, or *. Throws
// InvalidRequest(field) for a text that no browser would send.
std::string checked_origin(const char* field, const std::string& text);

// A browser names another site's page in Origin. With DNS rebinding the page points its own name at
// loopback to pass for this server, and that name then shows in Host.
struct SiteGuard {
  bool on_loopback = true;
  std::vector<std::string> allowed_hosts;  // Further names of this server, such as a proxy's.
  std::vector<std::string> cors_origins;   // Pages that are let in, from checked_origin().

  void check(const HttpRequest& request) const;  // Throws an ApiError.

  // For every reply: they let a page of cors_origins read it.
  Headers cors_headers(const HttpRequest& request) const;

  // The reply, if this is such a page's preflight. Browsers send those without the API key.
  std::optional<HttpReply> preflight_reply(const HttpRequest& request) const;

 private:
  bool shares_with(const HttpRequest& request) const;
};

}  // namespace tokendraw::server
