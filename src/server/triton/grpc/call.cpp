#include "server/triton/grpc/call.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <utility>

namespace tokendraw::server::triton {
namespace {

constexpr std::chrono::seconds kWatchPeriod{2};
constexpr std::chrono::milliseconds kCountingPeriod{20};

// With this many requests in progress or responses unsent, a stream is not read further.
constexpr std::size_t kMaxStreamBacklog = 1024;
constexpr std::size_t kStreamsInBudget = 4;  // See awaits_many_logits().

const ApiError kClientLeft(499, "the call was cancelled");

std::string_view text_of(const grpc::Slice& slice) {
  return {reinterpret_cast<const char*>(slice.begin()), slice.size()};
}

}  // namespace

grpc::Status status_of(const ApiError& error) {
  constexpr std::pair<int, grpc::StatusCode> kCodes[] = {
      {400, grpc::INVALID_ARGUMENT},   {401, grpc::UNAUTHENTICATED},
      {404, grpc::NOT_FOUND},          {413, grpc::RESOURCE_EXHAUSTED},
      {429, grpc::RESOURCE_EXHAUSTED}, {499, grpc::CANCELLED},
      {501, grpc::UNIMPLEMENTED},      {503, grpc::UNAVAILABLE},
      {504, grpc::DEADLINE_EXCEEDED}};
  for (const auto& [status, code] : kCodes) {
    if (status == error.status()) return {code, protobuf_text(error)};
  }
  return {grpc::INTERNAL, protobuf_text(error)};
}

Call::Call(grpc::GenericCallbackServerContext& context, Service& service, CallPools& pools,
           std::function<void(Call&)> on_done)
    : context_(context),
      service_(service),
      pools_(pools),
      on_done_(std::move(on_done)),
      method_(find_method(context.method())),
      is_stream_(method_ && method_->is_stream),
      strand_(pools.events.get_executor()),
      timer_(strand_) {}

void Call::start(bool is_surplus) {
  post([this, is_surplus] { admit(is_surplus); });
}

void Call::drain(bool abandon) {
  post([this, abandon] {
    if (abandon) end(kShutDown);
    if (is_stream_ && expects_messages_ && tasks_.empty() && !accepting_ && !status_) {
      status_ = status_of(kShuttingDown);
    }
  });
}

void Call::OnReadDone(bool ok) {
  post([this, ok] {
    reading_ = false;
    expects_messages_ = ok && is_stream_;
    if (!is_stream_) timer_.cancel();
    if (status_) return;
    if (!ok && !is_stream_) throw ApiError(400, "the call has no request that could be read");
    if (ok) take_message();
  });
}

void Call::OnWriteDone(bool ok) {
  post([this, ok] {
    writing_ = false;
    outgoing_.Clear();
    outgoing_reservation_ = {};
    timer_.cancel();
    if (ok) return;
    outbox_.clear();
    end(kClientLeft);
  });
}

void Call::OnCancel() {
  post([this] { end(kClientLeft); });
}

void Call::OnDone() {
  post([this] { on_done_(*this); });
}

void Call::post(std::function<void()> event) {
  boost::asio::post(strand_, [self = shared_from_this(), event = std::move(event)] {
    try {
      event();
    } catch (const std::exception&) {
      self->refuse({}, ApiError::from_current_exception());
    }
    self->advance();
  });
}

void Call::admit(bool is_surplus) {
  if (finished_) return;
  const auto metadata = [&](const char* key) {
    const auto found = context_.client_metadata().find(key);
    if (found == context_.client_metadata().end()) return std::string_view();
    return std::string_view(found->second.data(), found->second.size());
  };
  closes_on_error_ = true;
  if (is_surplus) throw ApiError(503, "the server has too many calls open");
  if (!method_ || method_->access == Access::needs_key)
    service_.authorize(metadata("authorization"));
  if (!method_) throw ApiError(501, "this server has no method " + printable(context_.method()));
  closes_on_error_ = !is_stream_ || metadata("triton_grpc_error") == "true";
  if (!is_stream_) watch_client();
}

void Call::take_message() {
  grpc::Slice message;
  if (incoming_.Length() > 0 && !incoming_.DumpToSingleSlice(&message).ok()) {
    throw ApiError(400, "the message could not be read");
  }
  incoming_.Clear();
  if (method_->answer) {
    check_body_size(service_, message.size());
    send(method_->answer(service_, text_of(message)));
    count(200);
    return;
  }
  if (message.size() <= kSmallBodyBytes) {
    begin(accept(message));
  } else {
    take_large_message(message);
  }
}

void Call::take_large_message(const grpc::Slice& message) {
  BodyReservation body;
  try {
    body = service_.memory().reserve_body(message.size());
  } catch (const ApiError& no_room) {
    return begin(accept(message, &no_room));
  }
  accepting_ = true;
  boost::asio::post(pools_.large_work,
                    [self = shared_from_this(), message, body = std::move(body)]() mutable {
                      auto task = std::make_shared<Task>(self->accept(message));
                      body = {};  // The task has counted what stays.
                      self->post([call = self.get(), task = std::move(task)] {
                        call->accepting_ = false;
                        if (!call->status_) call->begin(std::move(*task));
                      });
                    });
}

// Parses and starts a request; with `no_room`, only far enough to name it in that error. It touches
// none of the call's state, and so may run off the strand.
Call::Task Call::accept(const grpc::Slice& message, const ApiError* no_room) {
  Task task;
  try {
    read_infer_message(service_, text_of(message), task.request);
    if (no_room) throw ApiError(*no_room);
    task.inference = start_inference(service_, task.request,
                                     {is_stream_, is_stream_ ? this : nullptr, kGrpcRoom});
    task.reservation = service_.memory().requests.count(if_large(task.request.counted_bytes));
  } catch (const std::exception&) {
    task.error = ApiError::from_current_exception();
  }
  task.request.inputs.clear();
  return task;
}

void Call::begin(Task task) {
  if (task.error) {
    refuse(task.request, *task.error);
  } else if (!task.inference.group) {
    send_last(task.request, task.inference.response);
  } else {
    // `this` is safe: the group is destroyed before this call, and notifies no more after that.
    task.inference.group->on_output([this] {
      if (!has_output_.exchange(true)) post([] {});
    });
    tasks_.push_back(std::move(task));
  }
}

bool Call::collect(Task& task) {
  const GrpcRequest& request = task.request;
  RequestGroup& group = *task.inference.group;
  Responder& responder = *task.inference.responder;
  if (!is_stream_) {
    std::optional<std::vector<Output>> outputs = group.take_whole();
    if (outputs) send_last(request, responder.whole(std::move(*outputs)));
    return group.finished();
  }
  std::vector<InferResponse> responses;
  for (RequestGroup::Chunk& chunk : group.take_chunks()) {
    for (InferResponse& next : responder.next(std::move(chunk)))
      responses.push_back(std::move(next));
  }
  const bool ends_empty = request.model->ends_with_empty_response && request.takes_empty_response;
  if (group.finished() && (ends_empty || responses.empty())) responses.emplace_back();
  for (const InferResponse& response : responses) {
    if (group.finished() && &response == &responses.back()) {
      send_last(request, response);
    } else {
      send(stream_message(request, response, false));
    }
  }
  return group.finished();
}

void Call::send(std::string message) {
  Reservation reservation = service_.memory().replies.count(if_large(message.size()));
  outbox_.push_back({std::move(message), std::move(reservation)});
}

// Counts what waits behind a write and is not counted yet: groups' outputs, and small responses.
void Call::count_backlog() {
  last_counted_ = std::chrono::steady_clock::now();
  std::size_t bytes = 0;
  for (Task& task : tasks_) bytes += task.inference.group->untaken_bytes();
  for (const Response& queued : outbox_) bytes += queued.bytes.size() - queued.reservation.bytes();
  backlog_ = {};  // First, or it would count twice for a moment.
  backlog_ = service_.memory().replies.count(if_large(bytes));
}

bool Call::has_large_backlog() const {
  return backlog_.bytes() > 0 || std::ranges::any_of(outbox_, [](const Response& queued) {
           return queued.reservation.bytes() > 0;
         });
}

// A stream that has reserved its share of the logits budget is not read further. So its own
// requests wait, rather than use up the budget and have other clients refused.
bool Call::awaits_many_logits() const {
  std::size_t bytes = 0;
  for (const Task& task : tasks_) bytes += task.inference.group->reserved_bytes();
  return bytes > service_.limits().max_total_body_bytes / kStreamsInBudget;
}

void Call::send_last(const GrpcRequest& request, const InferResponse& response) {
  send(is_stream_ ? stream_message(request, response, true) : unary_message(request, response));
  count(200);
}

void Call::refuse(const InferRequest& request, const ApiError& error) {
  if (closes_on_error_ || status_) return end(error);
  count(error.status());
  send(stream_message(request, {}, true, &error));
}

void Call::end(const ApiError& error) {
  if (status_) return;
  count(error.status());
  status_ = status_of(error);
}

// Does whatever the state now allows: collect, write, finish, read.
//
// Nothing is taken from a group while a write is waiting. So for a slow reader tokens gather in the
// engine's compact form, and go out together.
void Call::advance() {
  if (finished_) return;
  if (!status_ && !writing_ && outbox_.empty() && has_output_.exchange(false)) {
    tasks_.remove_if([this](Task& task) {
      try {
        return status_ || collect(task);
      } catch (const std::exception&) {
        refuse(task.request, ApiError::from_current_exception());
        return true;
      }
    });
  }
  if (!status_ && !expects_messages_ && !accepting_ && tasks_.empty()) status_ = grpc::Status::OK;
  if (status_) tasks_.clear();
  if (!writing_ && outbox_.empty()) {
    backlog_ = {};
  } else if (std::chrono::steady_clock::now() > last_counted_ + kCountingPeriod) {
    count_backlog();
  }

  if (!writing_ && !outbox_.empty()) {
    const grpc::Slice slice(outbox_.front().bytes);
    outgoing_reservation_ = std::move(outbox_.front().reservation);
    outbox_.pop_front();
    outgoing_ = grpc::ByteBuffer(&slice, 1);
    writing_ = true;
    watch_client();
    StartWrite(&outgoing_);
  }
  if (status_ && !writing_) {
    finished_ = true;
    backlog_ = {};
    timer_.cancel();
    Finish(*status_);
  } else if (!status_ && expects_messages_ && !reading_ && !accepting_ &&
             tasks_.size() + outbox_.size() < kMaxStreamBacklog && !has_large_backlog() &&
             !awaits_many_logits()) {
    reading_ = true;
    StartRead(&incoming_);
  }
}

// The client has the usual time to send a unary request, and to take each response. It has less for
// a large one while those hold too much memory.
void Call::watch_client(std::chrono::seconds waited) {
  const TransportLimits& limits = service_.limits();
  const auto period = std::min(kWatchPeriod, limits.client_timeout - waited);
  timer_.expires_after(period);
  timer_.async_wait([this, self = shared_from_this(), &limits,
                     waited = waited + period](const boost::system::error_code& error) {
    const bool is_waiting = writing_ || (reading_ && !is_stream_);
    if (error || finished_ || !is_waiting) return;
    count_backlog();
    const bool holds_large = outgoing_reservation_.bytes() > 0 || has_large_backlog();
    if (waited >= limits.client_timeout ||
        (holds_large && service_.memory().replies.is_exceeded())) {
      context_.TryCancel();
    } else {
      watch_client(waited);
    }
  });
}

void Call::count(int status) {
  service_.metrics().count_reply(method_ ? method_->path : "unknown gRPC method", status);
}

}  // namespace tokendraw::server::triton
