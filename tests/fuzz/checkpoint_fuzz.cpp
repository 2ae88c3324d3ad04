// An input is a checkpoint: each file follows a line "=== NAME". It must be refused with
// std::runtime_error, or become a whole GGUF file whose tokenizer works.

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>

#include "llama/gguf/keys.h"
#include "llama/import/import.h"
#include "tokenizer/bpe_tokenizer.h"

namespace {

namespace fs = std::filesystem;
using namespace tokendraw;
using namespace tokendraw::llama;

struct Scratch {
  fs::path folder = fs::temp_directory_path() / ("checkpoint_fuzz." + std::to_string(getpid()));
  Scratch() { fs::create_directory(folder); }
  ~Scratch() { fs::remove_all(folder); }
};

std::string_view take_until(std::string_view& text, std::string_view mark) {
  const std::string_view taken = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(text.size(), taken.size() + mark.size()));
  return taken;
}

Checkpoint unpack(std::string_view input) {
  static const Scratch scratch;
  std::map<std::string, fs::path> files;
  take_until(input, "\n=== ");
  while (!input.empty() && files.size() < 12) {
    std::string_view content = take_until(input, "\n=== ");
    const std::string name(take_until(content, "\n"));
    const fs::path path = scratch.folder / std::to_string(files.size());
    if (!files.emplace(name, path).second) continue;
    fs::remove(path);
    std::ofstream file(path, std::ios::binary);
    // A header on one line gets its length, so that mutations of it are read.
    if (name.ends_with(".safetensors") && content.starts_with('{')) {
      const std::string_view header = take_until(content, "\n");
      const std::uint64_t length = header.size();
      file.write(reinterpret_cast<const char*>(&length), sizeof length) << header;
    }
    file << content;
  }
  return {"fuzz", [files](const std::string& name) {
            return files.contains(name) ? std::optional(files.at(name)) : std::nullopt;
          }};
}

void check_import(std::string& bytes) {
  std::FILE* file = fmemopen(bytes.data(), bytes.size(), "rb");
  const Metadata metadata(gguf_init_from_file_ptr(file, {.no_alloc = true}));
  std::fclose(file);
  if (metadata.get() == nullptr) std::abort();
  const auto tokenizer = bpe::make_tokenizer(read_imported_vocabulary(metadata).value());
  for (const TokenId id : tokenizer->encode(" ab  <s> <t> 12 e\u0301 \u65e5<u>abab\n", true)) {
    if (tokenizer->piece(id).empty()) std::abort();
  }
  read_sampling(metadata);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Checkpoint checkpoint = unpack({reinterpret_cast<const char*>(data), size});
  std::string bytes;
  std::uint64_t promised = 0;
  try {
    Architecture model = read_settings(checkpoint);
    match_tensors(read_tensors(checkpoint.weight_files()), model);
    write_gguf(model, choose_type(model, std::array{"auto", "f16", "f32", "q4_k"}[size % 4]),
               [&](std::span<const char> part, std::uint64_t total) {
                 bytes.append(part.begin(), part.end());
                 promised = total;
               });
  } catch (const std::runtime_error&) {
    return 0;
  }
  if (bytes.size() != promised) std::abort();
  check_import(bytes);
  return 0;
}
