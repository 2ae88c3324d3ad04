// The bytes of a hand-over. docs/guide/scaling.md gives the layout.

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "engine/handover.h"
#include "text/digest.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

static_assert(std::endian::native == std::endian::little, "hand-overs are little-endian");

constexpr std::string_view kMagic = "TDHO";
constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kDigestBytes = 32;
constexpr std::size_t kPreambleBytes = 16;  // The magic, the version and the whole length.
constexpr std::size_t kHeadBytes = kPreambleBytes + kDigestBytes + 16;
constexpr std::size_t kRecordBytes = 12;  // Of a logprob, and of each of its likeliest tokens.

[[noreturn]] void refuse_handover(const std::string& problem) {
  throw InvalidRequest("handover", problem);
}

unsigned char* as_bytes(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string hmac(std::string_view key, std::string_view text) {
  std::string tag(kDigestBytes, '\0');
  if (!EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, key.data(), key.size(),
                 reinterpret_cast<const unsigned char*>(text.data()), text.size(), as_bytes(tag),
                 tag.size(), nullptr)) {
    throw std::runtime_error("OpenSSL cannot compute HMAC-SHA-256");
  }
  return tag;
}

template <typename T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <typename T>
void put_all(std::string& out, const std::vector<T>& values) {
  if (values.empty()) return;
  out.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(std::size_t size) {
    if (size > rest_.size()) refuse_handover("is malformed");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  template <typename T>
  T number() {
    T value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  template <typename T>
  std::vector<T> numbers(std::size_t count) {
    const std::string_view bytes = take(count * sizeof(T));
    std::vector<T> values(count);
    std::ranges::copy(bytes, reinterpret_cast<char*>(values.data()));
    return values;
  }

  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

// Returns what lies between the preamble and the tag. The preamble only picks the error's words.
std::string_view authenticate(std::string_view key, std::string_view bytes) {
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) {
    refuse_handover("is not a hand-over of tokendraw's");
  }
  if (bytes.size() < kHeadBytes + kDigestBytes) refuse_handover("is cut short");
  ByteReader preamble(bytes.substr(kMagic.size()));
  if (const auto version = preamble.number<std::uint32_t>(); version != kVersion) {
    refuse_handover("has version " + std::to_string(version) + ", and this server reads version " +
                    std::to_string(kVersion));
  }
  if (const auto size = preamble.number<std::uint64_t>(); size != bytes.size()) {
    refuse_handover((size > bytes.size() ? "is cut short: it has " : "is too long: it has ") +
                    std::to_string(bytes.size()) + " bytes, not " + std::to_string(size));
  }
  const std::string_view covered = bytes.substr(0, bytes.size() - kDigestBytes);
  const std::string_view tag = bytes.substr(covered.size());
  if (CRYPTO_memcmp(hmac(key, covered).data(), tag.data(), kDigestBytes) != 0) {
    refuse_handover("was altered, or was made with another hand-over key");
  }
  return covered.substr(kPreambleBytes);
}

void put_record(std::string& out, const LogprobRecord& record) {
  put(out, record.logprob);
  put(out, record.rank);
  put(out, static_cast<std::uint32_t>(record.top.size()));
  for (const TokenLogprob& entry : record.top) {
    put(out, entry.token);
    put(out, entry.logprob);
    put<std::uint32_t>(out, entry.kept ? 1 : 0);
  }
}

LogprobRecord read_record(ByteReader& reader, TokenId token, std::size_t vocab_size) {
  LogprobRecord record{token, reader.number<float>(), reader.number<std::int32_t>()};
  for (auto count = reader.number<std::uint32_t>(); count > 0; --count) {
    record.top.push_back(
        {reader.number<TokenId>(), reader.number<float>(), reader.number<std::uint32_t>() != 0});
    if (static_cast<std::size_t>(record.top.back().token) >= vocab_size) {
      refuse_handover("is malformed");
    }
  }
  return record;
}

}  // namespace

HandoverSeal::HandoverSeal(std::string key, const StateFormat& format, std::size_t vocab_size)
    : key_(std::move(key)),
      format_(format),
      vocab_size_(vocab_size),
      model_digest_(sha256(std::to_string(vocab_size) + ' ' + std::to_string(format.fixed_bytes) +
                           ' ' + std::to_string(format.token_bytes) + ' ' + format.identity)) {
  // Any client can get sealed bytes and try keys offline, so the key must be long.
  if (key_.size() < kMinHandoverKeyBytes) {
    throw std::invalid_argument("handover_key: must have at least " +
                                std::to_string(kMinHandoverKeyBytes) + " characters");
  }
}

std::size_t HandoverSeal::state_bytes(std::size_t prompt_tokens) const {
  return prompt_tokens > 1 ? format_.bytes(prompt_tokens - 1) : 0;
}

std::size_t HandoverSeal::max_bytes(std::size_t prompt_tokens, const PromptScoring& scoring) const {
  const std::size_t each = sizeof(TokenId) +
                           (scoring.logprobs ? kRecordBytes * (*scoring.logprobs + 1) : 0) +
                           (scoring.logits ? vocab_size_ * sizeof(float) : 0);
  return kHeadBytes + prompt_tokens * each + state_bytes(prompt_tokens) + kDigestBytes;
}

std::string HandoverSeal::seal(const Handover& handover) const {
  std::string out(kMagic);
  out.reserve(max_bytes(handover.prompt.size(), handover.scoring));
  put(out, kVersion);
  put<std::uint64_t>(out, 0);
  out += handover.model_digest;
  put(out, static_cast<std::uint32_t>(handover.prompt.size()));
  put(out, static_cast<std::uint32_t>(handover.cached_tokens));
  put(out, static_cast<std::int32_t>(handover.scoring.logprobs.value_or(-1)));
  put<std::uint32_t>(out, handover.scoring.logits ? 1 : 0);
  put_all(out, handover.prompt);
  for (const LogprobRecord& record : handover.prompt_logprobs) put_record(out, record);
  put_all(out, handover.context_logits);
  out += handover.state;

  const std::uint64_t size = out.size() + kDigestBytes;
  std::memcpy(out.data() + kPreambleBytes - sizeof size, &size, sizeof size);
  out += hmac(key_, out);
  return out;
}

HandoverPtr HandoverSeal::open(std::string_view bytes) const {
  ByteReader reader(authenticate(key_, bytes));
  auto handover = std::make_shared<Handover>();
  handover->model_digest = reader.take(kDigestBytes);
  if (handover->model_digest != model_digest_) {
    refuse_handover(
        "is from another model: both servers need the same weights, dtype, cache_dtype and "
        "libllama");
  }
  const std::size_t tokens = reader.number<std::uint32_t>();
  handover->cached_tokens = reader.number<std::uint32_t>();
  if (const auto top = reader.number<std::int32_t>(); top >= 0) handover->scoring.logprobs = top;
  handover->scoring.logits = reader.number<std::uint32_t>() != 0;
  handover->prompt = reader.numbers<TokenId>(tokens);
  for (std::size_t i = 0; handover->scoring.logprobs && i < tokens; ++i) {
    handover->prompt_logprobs.push_back(read_record(reader, handover->prompt[i], vocab_size_));
  }
  handover->context_logits =
      reader.numbers<float>(handover->scoring.logits ? tokens * vocab_size_ : 0);
  const std::size_t size = reader.rest().size();
  const bool has_state =
      format_.window > 0 ? size <= state_bytes(tokens) : size == state_bytes(tokens);
  if (handover->cached_tokens >= tokens || !has_state) refuse_handover("is malformed");
  handover->state = reader.rest();
  return handover;
}

}  // namespace tokendraw
