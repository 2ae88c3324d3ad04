#include "server/http/site_guard.h"

#include <arpa/inet.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "text/ascii.h"

namespace tokendraw::server {
namespace {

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

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || punctuation.find(c) != text.npos;
  });
}

}  // namespace

std::string checked_origin(const char* field, const std::string& text) {
  if (text == "*") return text;
  std::string origin = lower_case(text);
  if (origin.ends_with('/')) origin.pop_back();
  const std::size_t mark = origin.find("://");
  if (mark == origin.npos || !is_made_of(origin.substr(0, mark), "+-.") ||
      !is_made_of(origin.substr(mark + 3), "-._:[]")) {
    refuse_value(text, field, "* or origins such as http://localhost:3000, with no path");
  }
  const bool has_default_port = (origin.starts_with("http:") && origin.ends_with(":80")) ||
                                (origin.starts_with("https:") && origin.ends_with(":443"));
  return has_default_port ? without_port(origin) : origin;
}

bool SiteGuard::shares_with(const HttpRequest& request) const {
  const std::string_view origin = request.header("Origin");
  return !origin.empty() && std::ranges::any_of(cors_origins, [&](const std::string& listed) {
    return listed == "*" || listed == lower_case(origin);
  });
}

Headers SiteGuard::cors_headers(const HttpRequest& request) const {
  if (cors_origins.empty()) return {};
  Headers headers{{"Vary", "Origin"}};
  if (shares_with(request)) {
    headers.emplace_back("Access-Control-Allow-Origin", request.header("Origin"));
    headers.emplace_back("Access-Control-Expose-Headers", "*");
  }
  return headers;
}

// It is the same for every path, and so tells nothing to one who lacks the key.
std::optional<HttpReply> SiteGuard::preflight_reply(const HttpRequest& request) const {
  if (request.method != "OPTIONS" || request.header("Access-Control-Request-Method").empty() ||
      !shares_with(request)) {
    return std::nullopt;
  }
  // A * would not cover Authorization, so the headers are those that it asks for.
  const std::string asked(request.header("Access-Control-Request-Headers"));
  return HttpReply{.content_type = "text/plain",
                   .headers = {{"Access-Control-Allow-Methods", "GET, HEAD, POST"},
                               {"Access-Control-Allow-Headers", asked},
                               {"Access-Control-Allow-Private-Network", "true"},
                               {"Access-Control-Max-Age", "600"}}};
}

void SiteGuard::check(const HttpRequest& request) const {
  const auto is_allowed = [&](const std::string& authority) {
    return std::ranges::any_of(allowed_hosts, [&](const std::string& allowed) {
      return lower_case(allowed) == without_port(authority) || lower_case(allowed) == authority;
    });
  };

  // Browsers always send Host, so a request without one is not a page's.
  const std::string host = lower_case(request.header("Host"));
  if (on_loopback && !host.empty() && !is_loopback(without_port(host)) && !is_allowed(host)) {
    throw ApiError(403, "Host is not a name of this server; if it is one, pass --allowed-hosts");
  }

  const std::string origin = lower_case(request.header("Origin"));
  if (origin.empty() || shares_with(request)) return;
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (!origin.starts_with(scheme)) continue;
    const std::string authority = origin.substr(scheme.size());
    if (authority == host || is_allowed(authority)) return;
  }
  throw ApiError(
      403, "a web page of another Origin may not use this server; --cors-origins lets one in");
}

}  // namespace tokendraw::server
