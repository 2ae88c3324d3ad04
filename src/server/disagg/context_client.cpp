#include "server/disagg/context_client.h"

#include <curl/curl.h>
#include <spdlog/spdlog.h>

#include <cstdlib>
#include <list>
#include <mutex>
#include <thread>

#include "server/disagg/context_call.h"
#include "server/disagg/handovers.h"

namespace tokendraw::server::disagg {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMaxOpenCalls = 256;
constexpr long kConnectSeconds = 10;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Wakes the client's thread when it is dropped, if the client is still there.
struct Waker {
  explicit Waker(const std::shared_ptr<CURLM>& target) : multi(target) {}
  Waker(Waker&&) noexcept = default;
  ~Waker() {
    if (const auto alive = multi.lock()) curl_multi_wakeup(alive.get());
  }

  std::weak_ptr<CURLM> multi;
};

// A hand-over's room in the budget. Members go in reverse, so the thread wakes to find it free.
struct Room {
  Waker waker;
  Reservation reservation;
};

struct Transfer {
  ContextCall call;
  HandoverDelivery deliver;
  std::weak_ptr<Waker> ticket;  // The engine drops it to cancel the call.

  // Once it has started.
  Clock::time_point started;
  Owned<CURL> curl{nullptr, curl_easy_cleanup};
  Reservation reservation;
  std::size_t max_reply_bytes = 0;
  std::string reply;
  std::optional<CURLcode> result;
};

// The reply's capacity was reserved, so no exception can pass through libcurl.
std::size_t take_bytes(char* data, std::size_t /*always_one*/, std::size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (transfer.reply.size() + size > transfer.max_reply_bytes) return CURL_WRITEFUNC_ERROR;
  transfer.reply.append(data, size);
  return size;
}

// Our clients must not learn the context server's address, so they get libcurl's general texts.
[[noreturn]] void refuse_result(CURLcode result) {
  if (result == CURLE_WRITE_ERROR) {
    throw ContextError(502,
                       "the context server's reply is too long for a hand-over of this model; both "
                       "servers need the same weights, dtype and cache_dtype");
  }
  throw ContextError(503, "no answer from the context server", curl_easy_strerror(result));
}

// One thread carries all the calls. They start in order, and only while their hand-overs fit in
// max_handover_bytes, in which each stays until the engine has loaded it.
//
//   order() -> inbox_ -> transfers_: waiting -> started -> delivered, with a hand-over or an error
class ContextClient {
 public:
  ContextClient(const std::string& url, const Service& service)
      : url_(url + std::string(kContextPath)),
        timeout_(service.limits().context_timeout),
        seal_(*service.engine().handover_seal()),
        budget_(service.limits().max_handover_bytes) {
    curl_slist* headers = curl_slist_append(nullptr, "Content-Type: application/json");
    headers = curl_slist_append(headers, "Expect:");
    if (!service.api_key().empty()) {
      headers = curl_slist_append(headers, ("Authorization: Bearer " + service.api_key()).c_str());
    }
    headers_.reset(headers);
    if (!multi_ || !headers_) throw std::runtime_error("libcurl could not start");
    thread_ = std::thread([this] { run(); });
  }

  ~ContextClient() {
    stopping_ = true;
    curl_multi_wakeup(multi_.get());
    thread_.join();
  }

  // Returns the ticket of a HandoverSource.
  std::shared_ptr<Waker> order(ContextCall call, HandoverDelivery deliver) {
    auto ticket = std::make_shared<Waker>(multi_);
    const std::scoped_lock lock(mutex_);
    inbox_.push_back({std::move(call), std::move(deliver), ticket});
    curl_multi_wakeup(multi_.get());
    return ticket;
  }

 private:
  void run() {
    while (!stopping_) {
      {
        const std::scoped_lock lock(mutex_);
        transfers_.splice(transfers_.end(), inbox_);
      }
      int count = 0;
      curl_multi_perform(multi_.get(), &count);
      while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
        void* transfer = nullptr;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        static_cast<Transfer*>(transfer)->result = message->data.result;
      }
      // Only the oldest that waits may start, so that a long prompt is not passed over for ever.
      bool may_start = true;
      for (auto next = transfers_.begin(); next != transfers_.end();) {
        next = advance(*next, may_start) ? std::next(next) : drop(next);
      }
      curl_multi_poll(multi_.get(), nullptr, 0, /*timeout_ms=*/250, nullptr);
    }
    while (!transfers_.empty()) drop(transfers_.begin());
  }

  // Returns false once it is over.
  bool advance(Transfer& transfer, bool& may_start) {
    if (transfer.ticket.expired()) return false;
    HandoverPtr handover;
    try {
      if (!transfer.result) {
        if (transfer.curl && Clock::now() - transfer.started > timeout_) {
          throw ContextError(504,
                             fmt::format("the context server did not read the prompt within {} s; "
                                         "see --context-timeout",
                                         timeout_.count()));
        }
        if (!transfer.curl) may_start = may_start && start(transfer);
        return true;
      }
      handover = finish(transfer);
    } catch (const std::exception& error) {
      const auto* failed_call = dynamic_cast<const ContextError*>(&error);
      spdlog::warn("{}", failed_call ? failed_call->summary : error.what());
      transfer.deliver(nullptr, std::current_exception());
      return false;
    }
    transfer.deliver(std::move(handover), nullptr);
    return false;
  }

  bool start(Transfer& transfer) {
    if (open_calls_ >= kMaxOpenCalls) return false;
    const std::size_t bytes = seal_.max_bytes(transfer.call.prompt.size(), transfer.call.scoring);
    std::optional<Reservation> reservation = budget_.try_reserve(bytes);
    if (!reservation) return false;
    transfer.reservation = std::move(*reservation);
    transfer.max_reply_bytes = bytes + kMaxContextHeadBytes;
    transfer.reply.reserve(transfer.max_reply_bytes);

    transfer.curl.reset(curl_easy_init());
    CURL* curl = transfer.curl.get();
    if (curl == nullptr) throw std::runtime_error("libcurl could not start");
    ++open_calls_;
    transfer.started = Clock::now();
    // The key and the prompt go to this URL alone: not to a proxy, nor where a redirect points.
    curl_easy_setopt(curl, CURLOPT_URL, url_.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 0L);
    if (const char* roots = std::getenv("SSL_CERT_FILE"))
      curl_easy_setopt(curl, CURLOPT_CAINFO, roots);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, transfer.call.body().c_str());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_PRIVATE, &transfer);
    curl_multi_add_handle(multi_.get(), curl);
    return true;
  }

  HandoverPtr finish(Transfer& transfer) const {
    CURL* curl = transfer.curl.get();
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    // An error's status says enough, even if its body did not all come.
    if (transfer.result != CURLE_OK && status < 300) refuse_result(transfer.result.value());
    curl_header* head_length = nullptr;
    curl_easy_header(curl, "Inference-Header-Content-Length", 0, CURLH_HEADER, -1, &head_length);
    HandoverPtr handover = transfer.call.read_reply(
        static_cast<int>(status), head_length ? head_length->value : "", transfer.reply, seal_);
    spdlog::debug("the context server read {} tokens: {} bytes after {:.3f} s",
                  transfer.call.prompt.size(), transfer.reply.size(),
                  std::chrono::duration<double>(Clock::now() - transfer.started).count());
    return guarded(std::move(handover), Room{Waker(multi_), std::move(transfer.reservation)});
  }

  // Removing a call in progress closes its connection, which cancels it at the other end.
  std::list<Transfer>::iterator drop(std::list<Transfer>::iterator transfer) {
    if (transfer->curl) {
      curl_multi_remove_handle(multi_.get(), transfer->curl.get());
      --open_calls_;
      curl_multi_wakeup(multi_.get());  // An older call may be waiting for its room.
    }
    return transfers_.erase(transfer);
  }

  const std::string url_;
  const std::chrono::seconds timeout_;
  const HandoverSeal& seal_;
  const ByteBudget budget_;
  const std::shared_ptr<CURLM> multi_{curl_multi_init(), curl_multi_cleanup};
  Owned<curl_slist> headers_{nullptr, curl_slist_free_all};
  std::atomic<bool> stopping_ = false;

  std::list<Transfer> transfers_;  // The thread's own, oldest first.
  std::size_t open_calls_ = 0;

  std::mutex mutex_;
  std::list<Transfer> inbox_;
  std::thread thread_;
};

}  // namespace

std::string checked_context_url(const char* field, const std::string& url) {
  const Owned<CURLU> parsed(curl_url(), curl_url_cleanup);
  if (!(url.starts_with("http://") || url.starts_with("https://")) ||
      url.find_first_of("?#") != url.npos ||
      curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_DISALLOW_USER) != CURLUE_OK) {
    throw InvalidRequest(field, "must be like http://HOST:PORT, with no user, query or fragment");
  }
  return url.substr(0, url.find_last_not_of('/') + 1);
}

void use_context_server(Service& service, const std::string& url) {
  if (!is_on(service)) throw InvalidRequest("context_server", "needs a handover_key");
  curl_global_init(CURL_GLOBAL_DEFAULT);
  const auto client =
      std::make_shared<ContextClient>(checked_context_url("context_server", url), service);
  service.on_submit([client](Request& request) {
    // A context phase is never passed on, so servers cannot call each other in a ring.
    if (request.context_only || request.handover) return;
    // The engine calls the source within submit(), so the client is still there.
    request.handover_source = [caller = client.get(), salt = request.params.cache_salt](
                                  const auto& prompt, const PromptScoring& scoring,
                                  HandoverDelivery deliver) {
      return caller->order({prompt, scoring, salt}, std::move(deliver));
    };
  });
}

}  // namespace tokendraw::server::disagg
