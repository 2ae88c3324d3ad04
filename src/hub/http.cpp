#include "hub/http.h"

#include <curl/curl.h>

#include <array>
#include <cstdlib>
#include <exception>
#include <memory>

#include "hub/text.h"

namespace tokendraw::hub {
namespace {

struct Transfer {
  CURL* curl;
  const BodySink& sink;
  std::uint64_t requested_offset;
  std::uint64_t received = 0;
  std::exception_ptr failure;  // Must not unwind through libcurl.

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  std::string header(const char* name) const {
    curl_header* found = nullptr;
    const bool present = curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK;
    return present ? printable(found->value) : "";
  }

  // RateLimit reads "api";r=0;t=55 when no requests remain for 55 s.
  std::chrono::seconds asked_wait() const {
    std::string limit = header("RateLimit");
    std::erase(limit, ' ');
    constexpr std::string_view kSpent = ";r=0;t=";
    if (const std::size_t at = limit.find(kSpent); at != limit.npos && status() == 429) {
      return std::chrono::seconds(std::strtol(limit.c_str() + at + kSpent.size(), nullptr, 10));
    }
    curl_off_t retry_after = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
    return std::chrono::seconds(retry_after);
  }
};

std::size_t receive(char* data, std::size_t /*always_one*/, std::size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    // A server may ignore the range, and send the whole file.
    const std::uint64_t start = transfer.status() == 206 ? transfer.requested_offset : 0;
    transfer.sink(start + transfer.received, {data, size});
    transfer.received += size;
    return size;
  } catch (...) {
    transfer.failure = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
}

void configure_connection(CURL* curl, const Settings& settings, bool sends_token) {
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "tokendraw");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR,
                   settings.endpoint.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings.stall_seconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  const auto set_text = [&](CURLoption option, const std::string& text) {
    if (!text.empty()) curl_easy_setopt(curl, option, text.c_str());
  };
  set_text(CURLOPT_CAINFO, settings.ca_file);
  set_text(CURLOPT_PROXY_CAINFO, settings.ca_file);
  set_text(CURLOPT_CAPATH, settings.ca_folder);
  set_text(CURLOPT_PROXY, settings.proxy);
  if (!sends_token) return;
  // libcurl drops credentials when a redirect changes the host, the port or the scheme.
  set_text(CURLOPT_XOAUTH2_BEARER, settings.token);
  curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
}

[[noreturn]] void throw_http_error(const Transfer& transfer, const Settings& settings,
                                   const std::string& subject) {
  const long status = transfer.status();
  const std::string said = transfer.header("X-Error-Message");
  const std::string reply = " (HTTP " + std::to_string(status) + " from " + settings.endpoint +
                            (said.empty() ? "" : ": " + said) + ")";
  if (status >= 500 || status == 408 || status == 429) {
    throw Unreachable(subject + ": the hub is not answering requests now" + reply,
                      transfer.asked_wait());
  }
  const std::string code = transfer.header("X-Error-Code");
  const std::string token_advice =
      settings.token.empty() ? "set HF_TOKEN" : "check that your token is valid and has access";
  std::string problem = "the hub refused the request";
  if (code == "GatedRepo") {
    problem = "the model is gated; accept its terms on the hub, and " + token_advice;
  } else if (code == "RevisionNotFound") {
    problem = "it has no such revision; name a branch, a tag or a commit";
  } else if (status == 401 || status == 403 || status == 404) {
    // The hub answers 401 for a model that does not exist, so as not to reveal private ones.
    problem = "not found; check the name, or for a private model " + token_advice;
  }
  if (status == 401) throw Unauthorized(subject + ": " + problem + reply);
  throw std::runtime_error(subject + ": " + problem + reply);
}

// Only the query is taken from the link, so that it cannot lead the token elsewhere.
std::string next_page_query(const std::string& links) {
  const std::size_t end = links.rfind('>', links.find("rel=\"next\""));
  const std::size_t begin = links.rfind('?', end);
  if (links.find("rel=\"next\"") == std::string::npos || begin >= end) return {};
  return links.substr(begin, end - begin);
}

}  // namespace

std::string http_get(const Settings& settings, bool sends_token, const std::string& subject,
                     const std::string& path, std::uint64_t offset, const BodySink& sink) {
  std::array<char, CURL_ERROR_SIZE> detail{};
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) throw std::runtime_error("libcurl could not start");
  Transfer transfer{curl, sink, offset};
  configure_connection(curl, settings, sends_token);
  curl_easy_setopt(curl, CURLOPT_URL, (settings.endpoint + path).c_str());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  if (offset > 0) curl_easy_setopt(curl, CURLOPT_RANGE, (std::to_string(offset) + "-").c_str());

  const CURLcode code = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code == CURLE_HTTP_RETURNED_ERROR) throw_http_error(transfer, settings, subject);
  if (code != CURLE_OK) {
    const std::string message =
        subject + ": cannot download from " + settings.endpoint + ": " +
        printable(detail[0] != '\0' ? detail.data() : curl_easy_strerror(code));
    // No wait mends a wrong setting.
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
      throw std::runtime_error(message + "; SSL_CERT_FILE names the roots to trust");
    }
    if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT)
      throw std::runtime_error(message);
    throw Unreachable(message);
  }
  return next_page_query(transfer.header("Link"));
}

}  // namespace tokendraw::hub
