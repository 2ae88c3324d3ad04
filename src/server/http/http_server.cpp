#include "server/http/http_server.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <unordered_set>

#include "server/http/connection.h"

namespace tokendraw::server {
namespace {

using asio::ip::tcp;
using Clock = Connection::Clock;
using namespace std::chrono_literals;

// Connections past the limit are told why; past this many more, they are just closed.
constexpr std::size_t kMaxSurplus = 256;
constexpr auto kSweepPeriod = 100ms;

// The usual soft limit, 1,024, is below ours on connections.
void raise_open_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

tcp::endpoint resolve(asio::io_context& io, const HttpOptions& options) {
  const auto found = tcp::resolver(io).resolve(options.host, std::to_string(options.port));
  for (const auto& entry : found) {
    if (entry.endpoint().address().is_v4()) return entry.endpoint();
  }
  return found.begin()->endpoint();
}

}  // namespace

class HttpServer::Impl {
 public:
  explicit Impl(HttpOptions options) : options_(std::move(options)) {
    try {
      acceptor_ = tcp::acceptor(io_, resolve(io_, options_));
    } catch (const boost::system::system_error& error) {
      throw std::runtime_error(
          fmt::format("cannot listen on {} port {}: {}; choose another with --host or --port",
                      options_.host, options_.port, error.code().message()));
    }
    endpoint_ = acceptor_.local_endpoint();
  }

  const tcp::endpoint& endpoint() const { return endpoint_; }

  void run(Service& service, std::vector<Protocol> protocols, const std::function<void()>& on_ready,
           SidePort* side) {
    raise_open_file_limit();
    const std::unique_ptr<SidePort, void (*)(SidePort*)> opened(
        side, [](SidePort* port) { port->close(); });
    if (side) side->open(service);
    ServerState state{service, Router(std::move(protocols)),
                      SiteGuard{endpoint_.address().is_loopback(), options_.allowed_hosts,
                                options_.cors_origins}};
    asio::signal_set signals(io_, SIGTERM, SIGINT);
    const auto rethrow = [](const std::exception_ptr& error) {
      if (error) std::rethrow_exception(error);
    };
    asio::co_spawn(io_, accept(state), rethrow);
    asio::co_spawn(io_, drain_on_signal(signals, service), asio::detached);
    asio::co_spawn(io_, sweep(signals, service, side), rethrow);
    on_ready();
    io_.run();
    state.small_work.join();
    state.large_work.join();
  }

 private:
  asio::awaitable<void> accept(ServerState& state) {
    const TransportLimits& limits = state.service.limits();
    asio::steady_timer pause(io_);
    while (acceptor_.is_open()) {
      auto [error, socket] = co_await acceptor_.async_accept(asio::as_tuple(asio::use_awaitable));
      if (error) {  // Such as no file descriptors: trying again at once would only spin.
        pause.expires_after(10ms);
        co_await pause.async_wait(asio::use_awaitable);
        continue;
      }
      const bool is_surplus = connections_.size() >= limits.max_connections && !evict_one(limits);
      if (connections_.size() >= limits.max_connections + kMaxSurplus) continue;

      auto connection = std::make_shared<Connection>(std::move(socket), state, is_surplus);
      connections_.insert(connection);
      state.service.metrics().set_connections(connections_.size());
      asio::co_spawn(io_, connection->serve(),
                     [this, connection, &state](const std::exception_ptr&) {
                       connection->close();
                       connections_.erase(connection);
                       state.service.metrics().set_connections(connections_.size());
                     });
    }
  }

  // Makes room by closing the connection that has gone longest without sending a request.
  bool evict_one(const TransportLimits& limits) {
    auto oldest = connections_.end();
    auto earliest = Clock::now() + limits.client_timeout - 1s;  // Each has at least a second.
    for (auto it = connections_.begin(); it != connections_.end(); ++it) {
      if ((*it)->is_between_requests() && (*it)->deadline() < earliest) {
        oldest = it;
        earliest = (*it)->deadline();
      }
    }
    if (oldest == connections_.end()) return false;
    (*oldest)->close();
    connections_.erase(oldest);
    return connections_.size() < limits.max_connections;
  }

  asio::awaitable<void> drain_on_signal(asio::signal_set& signals, Service& service) {
    co_await signals.async_wait(asio::use_awaitable);
    service.start_draining();
    acceptor_.close();
    drain_deadline_ = Clock::now() + service.limits().drain_timeout;
    spdlog::info("finishing the requests in progress; a second signal ends them");
    co_await signals.async_wait(asio::use_awaitable);
    drain_deadline_ = std::min(drain_deadline_, Clock::now());
  }

  // While large replies hold too much memory, their readers get far less time to take more.
  void shed_stalled_readers(const Service& service) {
    const auto stalled = Clock::now() + service.limits().client_timeout - 2s;
    for (const auto& connection : connections_) {
      if (!service.memory().replies.is_exceeded()) return;
      if (connection->is_writing_large_reply() && connection->deadline() <= stalled)
        connection->close();
    }
  }

  // One timer for all deadlines costs far less than one set for each read and write.
  asio::awaitable<void> sweep(asio::signal_set& signals, const Service& service, SidePort* side) {
    asio::steady_timer timer(io_);
    const auto side_is_busy = [&] {
      const auto now = Clock::now();
      return side && side->drain(now > drain_deadline_) && now - 1s <= drain_deadline_;
    };
    while (!service.is_draining() || side_is_busy() || !connections_.empty()) {
      timer.expires_after(kSweepPeriod);
      co_await timer.async_wait(asio::use_awaitable);
      shed_stalled_readers(service);
      const auto now = Clock::now();
      for (const auto& connection : connections_) {
        const bool is_done = service.is_draining() && connection->is_between_requests();
        if (is_done || now > connection->deadline() || now - 1s > drain_deadline_) {
          connection->close();
        } else if (now > drain_deadline_) {
          connection->abandon();
        }
      }
    }
    signals.cancel();
  }

  HttpOptions options_;
  asio::io_context io_{1};
  tcp::acceptor acceptor_{io_};
  tcp::endpoint endpoint_;
  std::unordered_set<std::shared_ptr<Connection>> connections_;
  Clock::time_point drain_deadline_ = Clock::time_point::max();
};

HttpServer::HttpServer(HttpOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}
HttpServer::~HttpServer() = default;

std::string HttpServer::host() const {
  const auto address = impl_->endpoint().address();
  return address.is_v6() ? "[" + address.to_string() + "]" : address.to_string();
}

std::string HttpServer::url() const {
  return fmt::format("http://{}:{}", host(), impl_->endpoint().port());
}

bool HttpServer::is_on_loopback() const { return impl_->endpoint().address().is_loopback(); }

void HttpServer::run(Service& service, std::vector<Protocol> protocols,
                     const std::function<void()>& on_ready, SidePort* side) {
  impl_->run(service, std::move(protocols), on_ready, side);
}

}  // namespace tokendraw::server
