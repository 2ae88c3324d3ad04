#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/handover.h"

// What is said to a context server, and what its replies mean. It is one call of Triton's protocol.
namespace tokendraw::server {

inline constexpr std::string_view kContextPath = "/v2/models/tensorrt_llm/infer";

// What a reply may hold beside the hand-over.
inline constexpr std::size_t kMaxContextHeadBytes = 16 << 10;

struct ContextCall {
  std::vector<TokenId> prompt;
  PromptScoring scoring;
  std::optional<std::string> cache_salt;

  std::string body() const;

  // `head_length` is the reply's Inference-Header-Content-Length. Throws a ApiError for our client.
  HandoverPtr read_reply(int status, std::string_view head_length, std::string_view reply,
                         const HandoverSeal& seal) const;
};

}  // namespace tokendraw::server
