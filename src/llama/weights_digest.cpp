#include "llama/weights_digest.h"

#include <llama.h>

#include <stdexcept>
#include <vector>

#include "llama/gguf/metadata.h"
#include "text/digest.h"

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
  Digest digest("SHA256");
  for (const std::string& part : parts_of(file)) {
    if (digest.add_file(part)) continue;
    throw std::runtime_error("cannot compute the SHA-256 of " + file.string());
  }
  return digest.finish();
}

}  // namespace tokendraw::llama
