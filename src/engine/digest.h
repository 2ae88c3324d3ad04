#pragma once

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace tokendraw::engine {

inline std::string sha256(std::string_view text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  auto* bytes = reinterpret_cast<unsigned char*>(digest.data());
  if (!EVP_Digest(text.data(), text.size(), bytes, nullptr, EVP_sha256(), nullptr)) {
    throw std::runtime_error("OpenSSL cannot compute SHA-256");
  }
  return digest;
}

}  // namespace tokendraw::engine
