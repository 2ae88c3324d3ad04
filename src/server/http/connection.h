// One client's HTTP requests, each answered in turn by a coroutine on the network thread.
#pragma once

#include <atomic>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/dynamic_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <chrono>
#include <memory>

#include "server/http/router.h"
#include "server/http/site_guard.h"
#include "server/service/service.h"

namespace tokendraw::server {

namespace asio = boost::asio;
namespace beast = boost::beast;

// What the connections of one server share. Only the network thread touches it.
struct ServerState {
  Service& service;
  Router router;
  SiteGuard guard;
  // Large bodies and replies have their own workers, so that small ones never wait behind them.
  asio::thread_pool small_work{2};
  asio::thread_pool large_work{2};
};

// The life of a request:
//
//    +-> read_head -> admit -> read_body -> route.handle -> wait_for_output <-> write --+
//    |       |          |          |        (on a worker,         |                     |
//    |       |          |          |         unless a GET)        |                     |
//    |       +----------+----------+-------------+----------------+-> refuse -----------+
//    |                                                an error, before the reply's head |
//    +------------------------------- keep-alive ---------------------------------------+
//                                                                     otherwise: linger, close
//
// While it reads or writes, the client has a deadline, which HttpServer's sweep enforces. From
// route.handle on, it watches for a disconnect. close() may come in any state: it unwinds the
// coroutine, which drops the RequestGroup and so cancels its requests.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Clock = std::chrono::steady_clock;

  // A surplus connection is one past the limit: it gets one reply, which is an error.
  Connection(asio::ip::tcp::socket socket, ServerState& state, bool is_surplus);

  asio::awaitable<void> serve();

  bool is_between_requests() const { return between_requests_; }
  Clock::time_point deadline() const { return deadline_; }  // For the client's next move.
  bool is_writing_large_reply() const { return reply_.bytes() > 0; }

  void close();
  void abandon();  // Ends the request in progress with an error.

 private:
  using Parser = beast::http::request_parser<beast::http::dynamic_body>;

  // One request, from its head to its reply's last byte.
  struct Exchange {
    HttpRequest request;
    Router::Match match;
    std::size_t max_body_bytes = 0;
    bool is_http_1_0 = false;
    bool keep_alive = false;
    int status = 499;  // Until there is a reply: nginx's number for a client that left.
  };

  asio::awaitable<void> answer(Exchange& exchange, Parser& parser);
  asio::awaitable<void> read_head(Exchange& exchange, Parser& parser);
  asio::awaitable<void> read_body(Exchange& exchange, Parser& parser);
  void admit(const Exchange& exchange) const;
  void check_read(const Exchange& exchange, const boost::system::error_code& error) const;
  void reserve_body(std::size_t size);  // Throws an ApiError if there is no room for it.

  asio::awaitable<void> send(Exchange& exchange, HttpReply reply);
  asio::awaitable<void> send(Exchange& exchange, WholeReply reply);
  asio::awaitable<void> send(Exchange& exchange, StreamedReply reply);
  asio::awaitable<void> refuse(Exchange& exchange, ApiError error);
  std::string head_text(Exchange& exchange, const HttpReply& reply, bool is_stream) const;
  asio::awaitable<void> write(std::string_view first, std::string_view second = {},
                              std::string_view third = {});
  asio::awaitable<void> linger();

  asio::awaitable<void> on_worker(bool is_large, const std::function<void()>& work);
  void listen_to(RequestGroup& group);
  asio::awaitable<void> wait_for_output();
  void watch_for_disconnect();
  void grow_for_pipelining();
  void shrink_buffer();
  void expect_client_within(Clock::duration time) { deadline_ = Clock::now() + time; }

  asio::ip::tcp::socket socket_;
  ServerState& state_;
  beast::flat_buffer buffer_;
  asio::steady_timer wakeup_;  // Never expires: cancelling it wakes wait_for_output().
  Clock::time_point deadline_ = Clock::time_point::max();
  BodyReservation body_;   // Until the reply is out: the engine keeps what was parsed from it.
  Reservation pipelined_;  // For buffer_, once pipelined requests have made it large.
  Reservation reply_;      // For the write in progress.
  bool is_surplus_;
  bool between_requests_ = true;
  bool watching_ = false;
  bool overrun_ = false;  // Pipelined requests were dropped, so this reply is the last.
  bool abandoned_ = false;
  std::atomic<bool> has_output_ = false;
  std::atomic<bool> closed_ = false;
};

}  // namespace tokendraw::server
