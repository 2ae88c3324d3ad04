#include "hub/settings.h"

#include <curl/curl.h>

#include <strings.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <initializer_list>
#include <stdexcept>

#include "hub/files.h"

namespace tokendraw::hub {
namespace {

// The first of these variables that is not empty.
std::string variable(std::initializer_list<const char*> names, std::string otherwise = {}) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

std::filesystem::path expand_home(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return std::filesystem::absolute(path);
  const std::string user_home = variable({"HOME"});
  if (user_home.empty()) throw std::runtime_error("no folder for models: set HOME or HF_HOME");
  return user_home + path.substr(1);
}

bool is_true(const std::string& value) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"1", "on", "yes", "true"},
      [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

std::string find_token() {
  if (is_true(variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) return {};
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) token = read_file(expand_home(variable({"HF_TOKEN_PATH"}, home() / "token")));
  // Line ends and a byte order mark come with saved files, and would break the header.
  std::erase_if(token, [](unsigned char c) { return c <= ' ' || c >= 0x7f; });
  return token;
}

// A libcurl that came in a wheel names a bundle on the machine that built it.
std::string find_ca_file() {
  std::string chosen = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  const char* built_in = curl_version_info(CURLVERSION_NOW)->cainfo;
  std::error_code ignored;
  if (!chosen.empty() || built_in == nullptr || std::filesystem::exists(built_in, ignored))
    return chosen;
  for (const char* system :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
    if (std::filesystem::exists(system, ignored)) return system;
  }
  return chosen;
}

}  // namespace

std::filesystem::path home() {
  return expand_home(
      variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
}

Settings Settings::from_environment() {
  Settings settings{
      .cache = expand_home(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home() / "hub")),
      .endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co"),
      .token = find_token(),
      .ca_file = find_ca_file(),
      .ca_folder = variable({"SSL_CERT_DIR"}),
      .stall_seconds = std::strtol(variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str(), nullptr, 10),
      .offline = is_true(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})),
  };
  if (settings.stall_seconds <= 0) settings.stall_seconds = 30;
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  // The one proxy variable that libcurl reads in lower case only.
  if (settings.endpoint.starts_with("http:")) {
    settings.proxy = variable({"http_proxy", "HTTP_PROXY"});
  }
  return settings;
}

}  // namespace tokendraw::hub
