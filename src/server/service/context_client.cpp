#include "server/service/context_client.h"

#include <curl/curl.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <cstdlib>
#include <list>
#include <mutex>

#include "server/service/api_error.h"
#include "server/service/byte_budget.h"
#include "server/service/context_call.h"
#include "tokendraw/error.h"

namespace tokendraw::server {
namespace context {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMaxOpenCalls = 256;
constexpr long kConnectSeconds = 10;

template <typename T, auto kFree>
struct Free {
  void operator()(T* pointer) const { kFree(pointer); }
};

template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Free<T, kFree>>;

struct Transfer {
  ContextCall call;
  HandoverDelivery deliver;
  std::shared_ptr<std::atomic<bool>> wanted = std::make_shared<std::atomic<bool>>(true);

  // Once it has started.
  Clock::time_point started;
  Owned<CURL, curl_easy_cleanup> curl;
  std::shared_ptr<void> held_bytes;
  std::size_t max_reply_bytes = 0;
  std::string reply;
  std::optional<CURLcode> result;
};

// The reply's room was reserved, so nothing can throw through libcurl.
std::size_t take_bytes(char* data, std::size_t /*always_one*/, std::size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (transfer.reply.size() + size > transfer.max_reply_bytes) return CURL_WRITEFUNC_ERROR;
  transfer.reply.append(data, size);
  return size;
}

// libcurl's general texts name no address, which is not for our clients to know.
[[noreturn]] void refuse_result(CURLcode result) {
  if (result == CURLE_WRITE_ERROR) {
    throw ApiError(502,
                   "the context server's reply is too long for a hand-over of this model; both "
                   "servers need the same weights, dtype and cache_dtype");
  }
  throw ApiError(503,
                 fmt::format("no answer from the context server: {}", curl_easy_strerror(result)));
}

}  // namespace context

using namespace context;

std::string checked_context_url(const char* field, const std::string& url) {
  const Owned<CURLU, curl_url_cleanup> parsed(curl_url());
  if (!(url.starts_with("http://") || url.starts_with("https://")) ||
      url.find_first_of("?#") != url.npos ||
      curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_DISALLOW_USER) != CURLUE_OK) {
    throw InvalidRequest(field, "must be like http://HOST:PORT, with no user, query or fragment");
  }
  return url.substr(0, url.find_last_not_of('/') + 1);
}

class ContextClient::Loop : public std::enable_shared_from_this<Loop> {
 public:
  Loop(const std::string& url, const std::string& api_key, const TransportLimits& limits,
       const HandoverSeal& seal)
      : url_(url + std::string(kContextPath)),
        timeout_(limits.context_timeout),
        seal_(seal),
        budget_(limits.max_handover_bytes) {
    curl_slist* headers = curl_slist_append(nullptr, "Content-Type: application/json");
    headers = curl_slist_append(headers, "Expect:");
    if (!api_key.empty()) {
      headers = curl_slist_append(headers, ("Authorization: Bearer " + api_key).c_str());
    }
    headers_.reset(headers);
    if (!multi_ || !headers_) throw std::runtime_error("libcurl could not start");
  }

  std::shared_ptr<void> order(ContextCall call, HandoverDelivery deliver) {
    const std::scoped_lock lock(mutex_);
    const auto wanted = inbox_.emplace_back(std::move(call), std::move(deliver)).wanted;
    wake();
    return then_wake([wanted] { *wanted = false; });
  }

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

  void stop() {
    stopping_ = true;
    wake();
  }

 private:
  void wake() { curl_multi_wakeup(multi_.get()); }

  // Dropping the result does `action`, and has the loop look again.
  template <typename Action>
  std::shared_ptr<void> then_wake(Action action) {
    return {this, [loop = weak_from_this(), action = std::move(action)](void*) mutable {
              action();
              if (const auto alive = loop.lock()) alive->wake();
            }};
  }

  // Returns false once it is over.
  bool advance(Transfer& transfer, bool& may_start) {
    if (!*transfer.wanted) return false;
    HandoverPtr handover;
    try {
      if (!transfer.result) {
        if (transfer.curl && Clock::now() - transfer.started > timeout_) {
          throw ApiError(504, fmt::format("the context server did not read the prompt within {} s; "
                                          "see --context-timeout",
                                          timeout_.count()));
        }
        if (!transfer.curl) may_start = may_start && start(transfer);
        return true;
      }
      handover = finish(transfer);
    } catch (const std::exception&) {
      // What follows a colon may quote the request, so only its sender sees it.
      const std::string message = ApiError::from_current_exception().what();
      spdlog::warn("{}", message.substr(0, message.find(':')));
      transfer.deliver(nullptr, std::current_exception());
      return false;
    }
    transfer.deliver(std::move(handover), nullptr);
    return false;
  }

  bool start(Transfer& transfer) {
    if (open_calls_ >= kMaxOpenCalls) return false;
    const std::size_t bytes = seal_.max_bytes(transfer.call.prompt.size(), transfer.call.scoring);
    std::shared_ptr<void> held = budget_.hold(bytes);
    if (!held) return false;
    transfer.held_bytes = then_wake([held = std::move(held)]() mutable { held.reset(); });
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
    return with_hold(std::move(handover), std::move(transfer.held_bytes));
  }

  // Removing a call in progress closes its connection, which cancels it at the other end.
  std::list<Transfer>::iterator drop(std::list<Transfer>::iterator transfer) {
    if (transfer->curl) {
      curl_multi_remove_handle(multi_.get(), transfer->curl.get());
      --open_calls_;
    }
    return transfers_.erase(transfer);
  }

  const std::string url_;
  const std::chrono::seconds timeout_;
  const HandoverSeal& seal_;
  const ByteBudget budget_;
  const Owned<CURLM, curl_multi_cleanup> multi_{curl_multi_init()};
  Owned<curl_slist, curl_slist_free_all> headers_;
  std::atomic<bool> stopping_ = false;

  std::list<Transfer> transfers_;  // The thread's own, oldest first.
  std::size_t open_calls_ = 0;

  std::mutex mutex_;
  std::list<Transfer> inbox_;
};

ContextClient::ContextClient(const std::string& url, const std::string& api_key,
                             const TransportLimits& limits, const HandoverSeal& seal) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  loop_ = std::make_shared<Loop>(url, api_key, limits, seal);
  thread_ = std::thread([loop = loop_] { loop->run(); });
}

ContextClient::~ContextClient() {
  loop_->stop();
  thread_.join();
}

HandoverSource ContextClient::source(std::optional<std::string> cache_salt) const {
  return [loop = loop_, salt = std::move(cache_salt)](const std::vector<TokenId>& prompt,
                                                      const PromptScoring& scoring,
                                                      HandoverDelivery deliver) {
    return loop->order({prompt, scoring, salt}, std::move(deliver));
  };
}

}  // namespace tokendraw::server
