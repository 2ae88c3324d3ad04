#include "server/http/site_guard.h"

#include <arpa/inet.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

namespace tokendraw::server {
namespace {

std::string lower(std::string_view text) {
  return boost::algorithm::to_lower_copy(std::string(text), std::locale::classic());
}

std::string without_port(const std::string& authority) {
  const std::size_t colon = authority.find_last_not_of("0123456789");
  return colon != authority.npos && authority[colon] == ':' ? authority.substr(0, colon)
                                                            : authority;
}

bool is_loopback(const std::string& name) {
  in_addr address{};
  if (inet_pton(AF_INET, name.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  return name == "localhost" || name == "[::1]";
}

}  // namespace

void SiteGuard::check(const HttpRequest& request) const {
  const auto is_allowed = [&](const std::string& authority) {
    return std::ranges::any_of(allowed_hosts, [&](const std::string& allowed) {
      return lower(allowed) == without_port(authority) || lower(allowed) == authority;
    });
  };

  // Browsers always send Host, so a request without one is not a page's.
  const std::string host = lower(request.header("Host"));
  if (on_loopback && !host.empty() && !is_loopback(without_port(host)) && !is_allowed(host)) {
    throw ApiError(403, "Host is not a name of this server; if it is one, pass --allowed-hosts");
  }

  const std::string origin = lower(request.header("Origin"));
  if (origin.empty()) return;
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (!origin.starts_with(scheme)) continue;
    const std::string authority = origin.substr(scheme.size());
    if (authority == host || is_allowed(authority)) return;
  }
  throw ApiError(403, "a web page of another Origin may not use this server");
}

}  // namespace tokendraw::server
