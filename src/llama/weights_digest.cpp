#include "llama/weights_digest.h"

#include <llama.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <fstream>
#include <memory>
#include <stdexcept>
#include <vector>

#include "llama/gguf/metadata.h"

namespace tokendraw::llama {
namespace {

// The files that libllama loads when it is given this one.
std::vector<std::string> parts_of(const std::string& file) {
  const Metadata metadata(gguf_init_from_file(file.c_str(), {.no_alloc = true}));
  if (metadata.get() == nullptr) throw std::runtime_error("cannot read " + file);
  const std::int64_t key = gguf_find_key(metadata.get(), "split.count");
  const int count = key < 0 ? 1 : gguf_get_val_u16(metadata.get(), key);

  std::vector<std::string> parts{file};
  std::vector<char> prefix(file.size() + 1);
  std::vector<char> part(file.size() + 1);
  llama_split_prefix(prefix.data(), prefix.size(), file.c_str(), 0, count);
  for (int number = 1; number < count; ++number) {
    llama_split_path(part.data(), part.size(), prefix.data(), number, count);
    parts.emplace_back(part.data());
  }
  return parts;
}

}  // namespace

std::string weights_digest(const std::filesystem::path& file) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool ok = hash && EVP_DigestInit_ex(hash.get(), EVP_sha256(), nullptr) == 1;
  std::vector<char> buffer(1 << 20);
  for (const std::string& part : parts_of(file)) {
    std::ifstream content(part, std::ios::binary);
    while (ok && content.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
      ok = EVP_DigestUpdate(hash.get(), buffer.data(), content.gcount()) == 1;
    }
    ok = ok && content.eof() && !content.bad();
  }
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  auto* bytes = reinterpret_cast<unsigned char*>(digest.data());
  if (ok && EVP_DigestFinal_ex(hash.get(), bytes, nullptr) == 1) return digest;
  throw std::runtime_error("cannot compute the SHA-256 of " + file.string());
}

}  // namespace tokendraw::llama
