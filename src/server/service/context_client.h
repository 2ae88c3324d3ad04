#pragma once

#include <memory>
#include <string>
#include <thread>

#include "server/service/limits.h"
#include "tokendraw/handover.h"

namespace tokendraw::server {

// The base URL without its last slashes. Throws InvalidRequest, naming `field`, unless it is http
// or https with no user, query or fragment.
std::string checked_context_url(const char* field, const std::string& url);

// Has prompts read by a context server. One thread of its own carries all the calls, which start in
// order, and only while their hand-overs fit in max_handover_bytes until the engine has loaded
// them.
class ContextClient {
 public:
  ContextClient(const std::string& url, const std::string& api_key, const TransportLimits& limits,
                const HandoverSeal& seal);
  ContextClient(const ContextClient&) = delete;
  ~ContextClient();

  // Its errors are ApiErrors.
  HandoverSource source(std::optional<std::string> cache_salt) const;

 private:
  class Loop;
  std::shared_ptr<Loop> loop_;  // Tickets and hand-overs may outlive this object.
  std::thread thread_;
};

}  // namespace tokendraw::server
