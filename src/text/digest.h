// Checksums, through OpenSSL.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace tokendraw {

// A hash of bytes and files. Every method throws std::runtime_error if OpenSSL fails.
class Digest {
 public:
  explicit Digest(const char* algorithm);  // By OpenSSL's name for it.

  void add(std::string_view bytes);
  bool add_file(const std::filesystem::path& file);  // Whether all of it could be read.
  std::string finish();                              // Raw bytes.

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256(std::string_view bytes);  // Raw bytes.

}  // namespace tokendraw
