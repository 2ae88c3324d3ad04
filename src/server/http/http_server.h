// The HTTP server: one network thread accepts and serves all connections, and workers parse and
// render what would hold it up.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/http/protocol.h"
#include "server/service/service.h"

namespace tokendraw::server {

struct HttpOptions {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8000;  // 0 takes any that is free.
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> cors_origins;  // As checked_origin() gives them.
};

// A port of another protocol, which serves and drains along with the HTTP one.
class SidePort {
 public:
  virtual ~SidePort() = default;

  virtual std::string address() const = 0;
  virtual void open(Service& service) = 0;
  // Ends the calls that are idle, or with `abandon` all of them. Returns whether any are left.
  virtual bool drain(bool abandon) = 0;
  virtual void close() = 0;  // After it, the service is not used.
};

class HttpServer {
 public:
  // Takes the port at once, so that a busy one is reported before a model loads. Throws
  // std::runtime_error.
  explicit HttpServer(HttpOptions options);
  ~HttpServer();

  std::string url() const;
  std::string host() const;  // The address in use, as a URL writes it.
  bool is_on_loopback() const;

  // Serves on this thread until SIGTERM or SIGINT, then drains. A second signal, or the drain
  // time-out, ends what is still running with an error.
  void run(Service& service, std::vector<Protocol> protocols, const std::function<void()>& on_ready,
           SidePort* side = nullptr);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw::server
