// A connection's life, and how it takes a request in.

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/read.hpp>

#include "server/http/connection.h"

namespace tokendraw::server {
namespace {

constexpr std::size_t kMaxHeadBytes = 32 << 10;
constexpr std::size_t kReadBytes = 4 << 10;
constexpr std::size_t kBufferBytes = 2 * kSmallBodyBytes;
constexpr std::chrono::seconds kLingerTime{5};

constexpr auto kNoThrow = asio::as_tuple(asio::use_awaitable);

asio::awaitable<void> work_unless(const std::atomic<bool>& skip, bool is_large,
                                  const std::function<void()>& work) {
  // The model's threads wait for each other, so taking a core from one would stall every stream.
  // On Linux this lowers only the calling thread, which does nothing but large work.
  if (is_large) setpriority(PRIO_PROCESS, 0, 10);
  if (!skip) work();
  co_return;
}

}  // namespace

Connection::Connection(asio::ip::tcp::socket socket, ServerState& state, bool is_surplus)
    : socket_(std::move(socket)),
      state_(state),
      buffer_(kBufferBytes),
      wakeup_(socket_.get_executor(), Clock::time_point::max()),
      is_surplus_(is_surplus) {}

asio::awaitable<void> Connection::serve() {
  socket_.set_option(asio::ip::tcp::no_delay(true));
  socket_.non_blocking(true);
  for (bool again = true; again && !closed_;) {
    Exchange exchange;
    Parser parser;
    try {
      co_await answer(exchange, parser);
    } catch (const std::exception&) {  // Any error that could be sent has been sent.
      close();
    }
    body_ = {};
    if (watching_ && !closed_) socket_.cancel();
    watching_ = false;

    if (exchange.match.protocol) {
      const Route* route = exchange.match.route;
      const std::string_view name = route ? std::string_view(route->pattern) : "other";
      state_.service.metrics().count_reply(name, exchange.status);
      spdlog::debug("{} {}", name, exchange.status);
    }
    again = exchange.keep_alive && !overrun_ && !state_.service.is_draining();
  }
  if (!closed_) co_await linger();
}

asio::awaitable<void> Connection::answer(Exchange& exchange, Parser& parser) {
  std::optional<ApiError> error;
  try {
    co_await read_head(exchange, parser);
    state_.guard.check(exchange.request);
    if (auto reply = state_.guard.preflight_reply(exchange.request)) {
      co_return co_await send(exchange, std::move(*reply));
    }
    admit(exchange);
    co_await read_body(exchange, parser);

    const Route& route = *exchange.match.route;
    Answer answer;
    if (route.method == "GET") {
      answer = route.handle(exchange.request);
    } else {
      watching_ = true;
      watch_for_disconnect();
      const std::function<void()> work = [&] { answer = route.handle(exchange.request); };
      exchange.request.counted_bytes = exchange.request.body.size();
      const bool is_large = exchange.request.body.size() > kSmallBodyBytes ||
                            !exchange.request.header("Content-Encoding").empty();
      co_await on_worker(is_large, work);
      reserve_body(exchange.request.counted_bytes);
    }
    std::string().swap(exchange.request.body);
    auto sending =
        std::visit([&](auto& reply) { return send(exchange, std::move(reply)); }, answer);
    co_await std::move(sending);
  } catch (const boost::system::system_error&) {
    throw;
  } catch (const std::exception&) {
    error = ApiError::from_current_exception();
  }
  if (error) co_await refuse(exchange, *error);
}

asio::awaitable<void> Connection::read_head(Exchange& exchange, Parser& parser) {
  const TransportLimits& limits = state_.service.limits();
  parser.header_limit(kMaxHeadBytes);
  parser.body_limit(SIZE_MAX);  // Until the route is known.
  shrink_buffer();

  between_requests_ = true;
  expect_client_within(is_surplus_ ? kLingerTime : limits.client_timeout);
  const auto [error, size] =
      co_await beast::http::async_read_header(socket_, buffer_, parser, kNoThrow);
  between_requests_ = false;
  if (error && !parser.got_some()) throw boost::system::system_error(error);

  const auto& head = parser.get();
  HttpRequest& request = exchange.request;
  const std::string_view target = head.target();
  const std::size_t question = target.find('?');
  request.method = head.method_string();
  request.path = target.substr(0, question);
  if (question != target.npos) request.query = target.substr(question + 1);
  for (const auto& field : head) request.headers.emplace_back(field.name_string(), field.value());
  exchange.match = state_.router.match(request);
  const Route* route = exchange.match.route;
  exchange.max_body_bytes = limits.max_body_bytes + (route ? route->extra_body_bytes : 0);
  check_read(exchange, error);
  if (parser.content_length().value_or(0) > exchange.max_body_bytes) {
    check_read(exchange, beast::http::error::body_limit);
  }
  parser.body_limit(exchange.max_body_bytes);
  exchange.is_http_1_0 = head.version() < 11;
  // Otherwise an unread body would be taken for the next request.
  exchange.keep_alive = parser.is_done() && parser.keep_alive() && !is_surplus_;
}

void Connection::admit(const Exchange& exchange) const {
  const Route* route = exchange.match.route;
  const bool is_open = route && route->access == Access::open;
  if (!is_open) state_.service.authorize(exchange.request.header("Authorization"));
  if (!is_open && is_surplus_) {
    throw ApiError(503, fmt::format("the server is at its limit of {} connections",
                                    state_.service.limits().max_connections));
  }
  if (route) return;
  if (exchange.match.other_methods.empty()) throw ApiError(404, "there is no such route");
  throw ApiError(405, "this route takes " + exchange.match.other_methods);
}

asio::awaitable<void> Connection::read_body(Exchange& exchange, Parser& parser) {
  const TransportLimits& limits = state_.service.limits();
  if (!parser.is_done() && !exchange.is_http_1_0 &&
      beast::iequals(exchange.request.header("Expect"), "100-continue")) {
    co_await write("HTTP/1.1 100 Continue\r\n\r\n");
  }
  expect_client_within(limits.client_timeout);
  while (!parser.is_done()) {
    const auto [error, size] =
        co_await beast::http::async_read_some(socket_, buffer_, parser, kNoThrow);
    check_read(exchange, error);

    // Bytes count as they come, and a small body's not at all: so neither a Content-Length nor
    // other clients' large bodies can keep an ordinary request out.
    const std::size_t received = parser.get().body().size();
    if (received <= kSmallBodyBytes) continue;
    buffer_.reserve(kSmallBodyBytes);
    try {
      reserve_body(received);
    } catch (const ApiError&) {
      parser.get().body() = {};
      throw;
    }
  }
  deadline_ = Clock::time_point::max();
  exchange.keep_alive = parser.keep_alive() && !is_surplus_;
  exchange.request.body = beast::buffers_to_string(parser.release().body().data());
}

void Connection::check_read(const Exchange& exchange,
                            const boost::system::error_code& error) const {
  using Fault = beast::http::error;
  if (!error) return;
  if (error == Fault::body_limit) {
    throw ApiError(413,
                   fmt::format("the body is over the limit of {} bytes", exchange.max_body_bytes));
  }
  if (error == Fault::header_limit) {
    throw ApiError(431, fmt::format("the head is over the limit of {} bytes", kMaxHeadBytes));
  }
  const bool is_malformed = error.category() == make_error_code(Fault::bad_method).category() &&
                            error != Fault::partial_message;
  if (is_malformed) throw ApiError(400, "this is not valid HTTP: " + error.message());
  throw boost::system::system_error(error);
}

void Connection::reserve_body(std::size_t size) {
  body_ = {};  // First, or the body would count twice.
  body_ = state_.service.memory().reserve_body(size);
}

// Closing a socket that has unread bytes resets it, and the client might lose the reply.
asio::awaitable<void> Connection::linger() {
  socket_.shutdown(asio::socket_base::shutdown_send);
  expect_client_within(state_.service.is_draining() ? Clock::duration{} : kLingerTime);
  buffer_.clear();
  for (;;) {
    const auto [error, size] =
        co_await socket_.async_read_some(buffer_.prepare(kSmallBodyBytes), kNoThrow);
    if (error) co_return;
  }
}

asio::awaitable<void> Connection::on_worker(bool is_large, const std::function<void()>& work) {
  co_await asio::co_spawn(is_large ? state_.large_work : state_.small_work,
                          work_unless(closed_, is_large, work), asio::use_awaitable);
  if (closed_) throw boost::system::system_error(asio::error::connection_aborted);
}

// Only a read shows that a client has left. Requests that it has pipelined are kept for later.
void Connection::watch_for_disconnect() {
  socket_.async_wait(asio::socket_base::wait_read,
                     [this, self = shared_from_this()](boost::system::error_code error) {
                       if (error || !watching_ || closed_) return;
                       grow_for_pipelining();
                       buffer_.commit(socket_.read_some(buffer_.prepare(kReadBytes), error));
                       if (error && error != asio::error::would_block) return close();
                       watch_for_disconnect();
                     });
}

// Past the limits on bodies, pipelined requests are dropped: HTTP has the client send them again.
void Connection::grow_for_pipelining() {
  if (buffer_.size() + kReadBytes <= buffer_.max_size()) return;
  const ByteBudget& budget = state_.service.memory().requests;
  const std::size_t larger = 2 * buffer_.max_size();
  overrun_ = overrun_ || buffer_.size() > state_.service.limits().max_body_bytes ||
             !budget.has_room(larger - pipelined_.bytes());
  if (overrun_) return buffer_.clear();
  pipelined_ = budget.count(larger);
  buffer_.max_size(larger);
}

// A large buffer stays, and stays counted, until most of the pipelined requests have been answered.
void Connection::shrink_buffer() {
  if (buffer_.size() > kBufferBytes) return;
  if (buffer_.capacity() > kReadBytes) buffer_.shrink_to_fit();
  buffer_.max_size(kBufferBytes);
  buffer_.reserve(kReadBytes);
  pipelined_ = {};
}

void Connection::close() {
  pipelined_ = {};
  closed_ = true;
  reply_ = {};
  boost::system::error_code ignored;
  std::ignore = socket_.close(ignored);
  wakeup_.cancel();
}

void Connection::abandon() {
  abandoned_ = true;
  wakeup_.cancel();
}

}  // namespace tokendraw::server
