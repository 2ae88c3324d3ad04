// The call that asks a context server for a hand-over, which is Triton's infer, and its reply.
#pragma once

#include "server/service/api_error.h"
#include "tokendraw/handover.h"

namespace tokendraw::server::disagg {

inline constexpr std::string_view kContextPath = "/v2/models/tensorrt_llm/infer";

// What a reply may hold beside the hand-over.
inline constexpr std::size_t kMaxContextHeadBytes = 16 << 10;

// A failed call. The detail may quote the request, so only the summary is fit for the log.
struct ContextError : ApiError {
  ContextError(int status, const std::string& what_failed, const std::string& detail = {})
      : ApiError(status, detail.empty() ? what_failed : what_failed + ": " + detail),
        summary(what_failed) {}

  std::string summary;
};

struct ContextCall {
  std::vector<TokenId> prompt;
  PromptScoring scoring;
  std::optional<std::string> cache_salt;

  std::string body() const;

  // `head_length` is the reply's Inference-Header-Content-Length. Throws a ContextError.
  HandoverPtr read_reply(int status, std::string_view head_length, std::string_view reply,
                         const HandoverSeal& seal) const;
};

}  // namespace tokendraw::server::disagg
