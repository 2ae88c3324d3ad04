#include "server/http/router.h"

#include <curl/curl.h>

#include <boost/beast/core/string.hpp>
#include <optional>

namespace tokendraw::server {
namespace {

std::string percent_decode(std::string_view text) {
  if (text.empty()) return "";  // libcurl would take a length of 0 to mean "unknown".
  int size = 0;
  const std::unique_ptr<char, void (*)(void*)> decoded(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size), curl_free);
  if (!decoded) throw std::bad_alloc();
  return {decoded.get(), static_cast<std::size_t>(size)};
}

std::optional<std::vector<std::string>> match_pattern(std::string_view pattern,
                                                      std::string_view path) {
  std::vector<std::string> arguments;
  for (std::size_t open = pattern.find('{'); open != pattern.npos; open = pattern.find('{')) {
    if (!path.starts_with(pattern.substr(0, open))) return std::nullopt;
    path.remove_prefix(open);
    const std::size_t close = pattern.find('}');
    const bool takes_rest = pattern.substr(0, close).ends_with("...");
    const std::string_view argument = takes_rest ? path : path.substr(0, path.find('/'));
    if (argument.empty()) return std::nullopt;
    arguments.push_back(percent_decode(argument));
    path.remove_prefix(argument.size());
    pattern.remove_prefix(close + 1);
  }
  if (path != pattern) return std::nullopt;
  return arguments;
}

}  // namespace

std::string_view HttpRequest::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (boost::beast::iequals(key, name)) return value;
  }
  return {};
}

std::string HttpRequest::query_value(std::string_view name) const {
  const std::string pairs = "&" + query;
  const std::size_t found = pairs.find("&" + std::string(name) + "=");
  if (found == pairs.npos) return "";
  const std::size_t start = found + name.size() + 2;
  return percent_decode(pairs.substr(start, pairs.find('&', start) - start));
}

Router::Match Router::match(HttpRequest& request) const {
  const std::string method = request.method == "HEAD" ? "GET" : request.method;
  Match miss{&protocols_.front()};
  for (const Protocol& protocol : protocols_) {
    if (miss.other_methods.empty() && request.path.starts_with(protocol.prefix) &&
        protocol.prefix.size() > miss.protocol->prefix.size()) {
      miss.protocol = &protocol;
    }
    for (const Route& route : protocol.routes) {
      auto arguments = match_pattern(route.pattern, request.path);
      if (!arguments) continue;
      if (route.method == method) {
        request.arguments = std::move(*arguments);
        return {&protocol, &route};
      }
      miss.protocol = &protocol;
      miss.other_methods += (miss.other_methods.empty() ? "" : ", ") + route.method;
    }
  }
  return miss;
}

}  // namespace tokendraw::server
