// How a connection sends whole and streamed replies.

#include <fmt/format.h>

#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/buffers_suffix.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>

#include "server/http/connection.h"

namespace tokendraw::server {
namespace {

// Rendering more than this many would hold up the other streams for a millisecond or so.
constexpr std::size_t kSmallOutputValues = 2048;

}  // namespace

asio::awaitable<void> Connection::send(Exchange& exchange, HttpReply reply) {
  const std::string head = head_text(exchange, reply, false);
  if (exchange.request.method == "HEAD") reply.body.clear();
  co_await write(head, reply.body);
  exchange.status = reply.status;
}

asio::awaitable<void> Connection::send(Exchange& exchange, WholeReply reply) {
  listen_to(*reply.group);
  std::optional<std::vector<Output>> outputs;
  while (!(outputs = reply.group->take_whole())) co_await wait_for_output();

  std::size_t values = 0;
  for (const Output& output : *outputs) values += count_values(output);
  HttpReply rendered;
  const std::function<void()> render = [&] { rendered = reply.render(std::move(*outputs)); };
  if (values > kSmallOutputValues) {
    co_await on_worker(true, render);
  } else {
    render();
  }
  co_await send(exchange, std::move(rendered));
}

// Nothing is taken from the group while a write is waiting. So for a slow reader tokens gather in
// the engine's compact form, and go out together.
asio::awaitable<void> Connection::send(Exchange& exchange, StreamedReply reply) {
  RequestGroup& group = *reply.group;
  listen_to(group);
  std::vector<RequestGroup::Chunk> chunks;
  while ((chunks = group.take_chunks()).empty()) co_await wait_for_output();

  std::string before = head_text(exchange, {.content_type = reply.content_type}, true);
  std::string text;
  const std::function<void()> render = [&] {
    for (RequestGroup::Chunk& chunk : chunks) reply.writer->write(std::move(chunk), text);
    if (group.finished()) reply.writer->finish(text);
  };

  int status = 200;
  for (bool is_last = false; !is_last;) {
    try {
      while (chunks.empty()) {
        co_await wait_for_output();
        chunks = group.take_chunks();
      }
      std::size_t values = 0;
      for (const RequestGroup::Chunk& chunk : chunks) values += count_values(chunk.output);
      if (values > kSmallOutputValues) {
        // A long prompt's ids alone must not put a stream's start behind large bodies.
        co_await on_worker(values > 32 * kSmallOutputValues, render);
      } else {
        render();
      }
      is_last = group.finished();
    } catch (const boost::system::system_error&) {
      throw;
    } catch (const std::exception&) {
      const ApiError error = ApiError::from_current_exception();
      text.clear();
      reply.writer->fail(error, text);
      status = error.status();
      is_last = true;
    }
    chunks.clear();

    std::string_view after;
    if (!exchange.is_http_1_0 && !text.empty()) {
      fmt::format_to(std::back_inserter(before), "{:x}\r\n", text.size());
      after = is_last ? "\r\n0\r\n\r\n" : "\r\n";
    } else if (!exchange.is_http_1_0 && is_last) {
      after = "0\r\n\r\n";
    }
    co_await write(before, text, after);
    before.clear();
    text.clear();
    if (text.capacity() > kSmallBodyBytes) text.shrink_to_fit();
  }
  exchange.status = status;
}

asio::awaitable<void> Connection::refuse(Exchange& exchange, ApiError error) {
  HttpReply reply = exchange.match.protocol->error_reply(error);
  if (error.is_temporary()) reply.headers.emplace_back("Retry-After", "1");
  if (error.status() == 401) reply.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (error.status() == 405) reply.headers.emplace_back("Allow", exchange.match.other_methods);
  co_await send(exchange, std::move(reply));
}

std::string Connection::head_text(Exchange& exchange, const HttpReply& reply,
                                  bool is_stream) const {
  using beast::http::field;
  // HTTP/1.0 has no chunks: a stream ends when its connection does.
  if (state_.service.is_draining() || overrun_ || (is_stream && exchange.is_http_1_0)) {
    exchange.keep_alive = false;
  }
  beast::http::response<beast::http::empty_body> head;
  head.version(exchange.is_http_1_0 ? 10 : 11);
  head.result(static_cast<unsigned>(reply.status));
  head.keep_alive(exchange.keep_alive);
  head.set(field::content_type, reply.content_type);
  head.set("X-Content-Type-Options", "nosniff");
  if (is_stream) {
    head.chunked(!exchange.is_http_1_0);
    head.set(field::cache_control, "no-cache");
    head.set("X-Accel-Buffering", "no");  // Or nginx holds the tokens back.
  } else {
    head.content_length(reply.body.size());
  }
  Headers headers = state_.guard.cors_headers(exchange.request);
  headers.insert(headers.end(), reply.headers.begin(), reply.headers.end());
  for (const auto& [name, value] : headers) {
    // A value may echo a client's text, which must not start another header.
    if (value.find_first_of("\r\n") == value.npos) head.insert(name, value);
  }
  std::ostringstream text;
  text << head.base();
  return std::move(text).str();
}

asio::awaitable<void> Connection::write(std::string_view first, std::string_view second,
                                        std::string_view third) {
  beast::buffers_suffix<std::array<asio::const_buffer, 3>> rest(
      {asio::buffer(first), asio::buffer(second), asio::buffer(third)});
  reply_ = state_.service.memory().replies.count(if_large(second.size()));
  while (asio::buffer_size(rest) > 0) {
    expect_client_within(state_.service.limits().client_timeout);
    rest.consume(co_await socket_.async_write_some(rest, asio::use_awaitable));
  }
  reply_ = {};
  deadline_ = Clock::time_point::max();
}

void Connection::listen_to(RequestGroup& group) {
  has_output_ = false;
  // `this` is safe: the group is destroyed before this connection, and notifies no more after that.
  group.on_output([this, weak = weak_from_this(), executor = socket_.get_executor()] {
    if (has_output_.exchange(true)) return;
    asio::post(executor, [weak] {
      if (const auto self = weak.lock()) self->wakeup_.cancel();
    });
  });
}

asio::awaitable<void> Connection::wait_for_output() {
  for (;;) {
    if (closed_) throw boost::system::system_error(asio::error::connection_aborted);
    if (abandoned_) throw ApiError(kShutDown);
    if (has_output_.exchange(false)) co_return;
    co_await wakeup_.async_wait(asio::as_tuple(asio::use_awaitable));
  }
}

}  // namespace tokendraw::server
