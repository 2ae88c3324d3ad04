// The server's Prometheus metrics: its own counts of replies and requests, and the engine's.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "tokendraw/engine.h"

namespace tokendraw::server {

// Every method is thread-safe.
class Metrics {
 public:
  explicit Metrics(const Engine& engine);
  ~Metrics();

  // `route` is a pattern or a method's name, never a client's text. 499 is a client that left.
  void count_reply(std::string_view route, int status);
  void count_finished(const Usage& usage);
  void count_cancelled();
  void set_connections(std::size_t open);

  std::string text() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw::server
