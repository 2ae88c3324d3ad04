#include "text/digest.h"

#include <openssl/evp.h>

#include <array>
#include <fstream>
#include <stdexcept>
#include <vector>

namespace tokendraw {
namespace {

void check_openssl(int result) {
  if (result != 1) throw std::runtime_error("OpenSSL cannot compute checksums");
}

}  // namespace

Digest::Digest(const char* algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* type = EVP_get_digestbyname(algorithm);
  check_openssl(context_ ? EVP_DigestInit_ex(context_.get(), type, nullptr) : 0);
}

void Digest::add(std::string_view bytes) {
  check_openssl(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
}

bool Digest::add_file(const std::filesystem::path& file) {
  std::ifstream content(file, std::ios::binary);
  std::vector<char> buffer(1 << 20);
  while (content.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
    add({buffer.data(), static_cast<std::size_t>(content.gcount())});
  }
  return content.eof() && !content.bad();
}

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned length = 0;
  check_openssl(EVP_DigestFinal_ex(context_.get(), bytes.data(), &length));
  return {bytes.begin(), bytes.begin() + length};
}

std::string sha256(std::string_view bytes) {
  Digest digest("SHA256");
  digest.add(bytes);
  return digest.finish();
}

}  // namespace tokendraw
