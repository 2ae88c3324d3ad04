#include "hub/client.h"

#include <algorithm>
#include <utility>

namespace tokendraw::hub {
namespace {

using std::chrono::seconds;

constexpr int kMaxRetries = 5;
constexpr seconds kLongestBackoff{8};
constexpr seconds kLongestWait{600};  // The hub counts requests in windows of five minutes.

}  // namespace

Client::Client(Hooks hooks) : hooks_(std::move(hooks)) {
  if (!hooks_.progress) hooks_.progress = [](auto...) {};
  if (!hooks_.notice) hooks_.notice = [](auto) {};
}

std::string Client::get(const std::string& subject, const std::string& path, std::uint64_t offset,
                        const BodySink& sink) {
  try {
    return http_get(settings_, sends_token_, subject, path, offset, sink);
  } catch (const Unauthorized&) {
    if (!sends_token_) throw;
  }
  std::string next_page = http_get(settings_, false, subject, path, offset, sink);
  sends_token_ = false;
  hooks_.notice("the hub rejected your token, so " + subject + " is read without it");
  return next_page;
}

void Client::with_retries(const std::function<void()>& attempt,
                          const std::function<std::uint64_t()>& bytes_done) const {
  std::uint64_t most_bytes = bytes_done();
  for (int retries = 0;; ++retries) {
    try {
      return attempt();
    } catch (const Unreachable& error) {
      if (bytes_done() > most_bytes) {
        most_bytes = bytes_done();
        retries = 0;
      }
      if (retries == kMaxRetries) throw;
      const std::string cause = error.what();
      if (error.asked_wait > kLongestWait) {
        throw Unreachable(cause + "; it asks to wait " + std::to_string(error.asked_wait.count()) +
                          " s");
      }
      const seconds wait = error.asked_wait > seconds(0)
                               ? error.asked_wait + seconds(1)
                               : std::min(seconds(1 << retries), kLongestBackoff);
      hooks_.notice(cause + "; trying again in " + std::to_string(wait.count()) + " s");
      hooks_.sleep(wait);
    }
  }
}

}  // namespace tokendraw::hub
