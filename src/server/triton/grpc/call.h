// One gRPC call, unary or streaming, with backpressure from a slow client.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "server/triton/grpc/methods.h"
#include "server/triton/inference.h"

namespace tokendraw::server::triton {

// What the calls of one server share.
struct CallPools {
  boost::asio::thread_pool events{4};      // The strands run here.
  boost::asio::thread_pool large_work{2};  // So that no stream waits behind a large request.
};

// Every event is posted to the call's strand, where alone its state is touched, and is followed by
// advance(). It stays alive until `on_done`.
//
//   StartRead -> incoming_ -> accept() -> tasks_ -> collect() -> outbox_ -> outgoing_ -> StartWrite
//       ^                    (on a worker  (in the    ^                                     |
//       |                      if large)   engine)    +--- only when nothing waits to go ---+
//       +--- only while tasks_ and outbox_ are small
//
// So a slow reader stops first the collecting and then the reading. Once status_ is set, the tasks
// are cancelled, the outbox is written out, and the call finishes.
class Call : public grpc::ServerGenericBidiReactor, public std::enable_shared_from_this<Call> {
 public:
  Call(grpc::GenericCallbackServerContext& context, Service& service, CallPools& pools,
       std::function<void(Call&)> on_done);

  // A surplus call is one past the limit: it is only refused.
  void start(bool is_surplus);

  // Ends the call if nothing is in progress, or with `abandon` in any case.
  void drain(bool abandon);

 private:
  // One request of the call.
  struct Task {
    GrpcRequest request;
    Inference inference;
    std::optional<ApiError> error;
    Reservation reservation;
  };

  struct Response {
    std::string bytes;
    Reservation reservation;  // Empty for a small one.
  };

  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

  void post(std::function<void()> event);  // And then advance().
  void admit(bool is_surplus);
  void take_message();
  void take_large_message(const grpc::Slice& message);
  Task accept(const grpc::Slice& message, const ApiError* no_room = nullptr);
  void begin(Task task);
  bool collect(Task& task);  // Whether the task is over.
  void send(std::string message);
  void count_backlog();
  bool has_large_backlog() const;
  bool awaits_many_logits() const;
  void send_last(const GrpcRequest& request, const InferResponse& response);
  void refuse(const InferRequest& request, const ApiError& error);  // A stream may go on.
  void end(const ApiError& error);
  void advance();
  void watch_client(std::chrono::seconds waited = {});
  void count(int status);  // In the metrics.

  grpc::GenericCallbackServerContext& context_;
  Service& service_;
  CallPools& pools_;
  std::function<void(Call&)> on_done_;
  const Method* method_;
  const bool is_stream_;
  boost::asio::strand<boost::asio::thread_pool::executor_type> strand_;
  boost::asio::steady_timer timer_;

  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
  Reservation outgoing_reservation_;
  std::deque<Response> outbox_;
  Reservation backlog_;  // Empty while the backlog is small.
  std::chrono::steady_clock::time_point last_counted_;
  std::list<Task> tasks_;
  std::optional<grpc::Status> status_;  // Once the call is to end.
  bool closes_on_error_ = false;
  bool expects_messages_ = true;
  bool reading_ = false;
  bool accepting_ = false;  // A worker is parsing a large message.
  bool writing_ = false;
  bool finished_ = false;
  std::atomic<bool> has_output_ = false;
};

grpc::Status status_of(const ApiError& error);

}  // namespace tokendraw::server::triton
