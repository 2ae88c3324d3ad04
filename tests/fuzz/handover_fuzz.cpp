// A context server's reply, and the hand-over in it. As they come, the bytes are always refused.
// Sealed, as only a holder of the key could, they are malformed or seal again to their size.

#include <openssl/evp.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "server/disagg/context_call.h"
#include "tokendraw/error.h"

namespace tokendraw::server {
namespace {

const std::string kKey(kMinHandoverKeyBytes, 'k');
const HandoverSeal kSeal(kKey, {.identity = "fuzz", .fixed_bytes = 1, .token_bytes = 2}, 3);

void require_refusal(int status, std::string_view head_length, std::string_view reply) {
  try {
    disagg::ContextCall{{0, 1}}.read_reply(status, head_length, reply, kSeal);
    std::abort();
  } catch (const ApiError& error) {
    if (error.status() != 502) std::abort();
  }
}

std::string sealed(std::string_view content) {
  std::string bytes("TDHO\1\0\0\0........", 16);
  bytes += kSeal.model_digest();
  bytes += content;
  std::array<unsigned char, 32> tag{};
  const std::uint64_t size = bytes.size() + tag.size();
  std::memcpy(&bytes[8], &size, sizeof size);
  EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, kKey.data(), kKey.size(),
            reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), tag.data(),
            tag.size(), nullptr);
  return bytes.append(tag.begin(), tag.end());
}

void examine(std::string_view bytes) {
  require_refusal(500, "", bytes);
  require_refusal(200, "0", bytes);
  require_refusal(200, bytes.substr(0, 3), bytes);
  const std::string whole = sealed(bytes);
  try {
    if (kSeal.seal(*kSeal.open(whole)).size() != whole.size()) std::abort();
  } catch (const InvalidRequest& error) {
    if (!std::string_view(error.what()).ends_with(bytes.size() < 16 ? "cut short" : "malformed")) {
      std::abort();
    }
  }
}

}  // namespace
}  // namespace tokendraw::server

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  tokendraw::server::examine({reinterpret_cast<const char*>(data), size});
  return 0;
}
