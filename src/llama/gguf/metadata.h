// A GGUF file's keys, read and written by type.
#pragma once

#include <gguf.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tokendraw::llama {

// ggml aborts when asked for the wrong type; the getters here throw std::runtime_error instead. A
// missing array is empty.
class Metadata {
 public:
  explicit Metadata(gguf_context* owned = gguf_init_empty()) : context_(owned, gguf_free) {}

  gguf_context* get() const { return context_.get(); }

  std::optional<std::string> text(const std::string& key) const;
  std::optional<bool> flag(const std::string& key) const;
  std::optional<std::uint32_t> count(const std::string& key) const;
  // Of any usual type. Such keys are advice, so one that is no finite number counts as missing.
  std::optional<double> number(const std::string& key) const;
  std::vector<std::string> texts(const std::string& key) const;
  std::vector<std::int32_t> integers(const std::string& key) const;

  void set_text(const std::string& key, const std::string& value);
  void set_flag(const std::string& key, bool value);
  void set_count(const std::string& key, std::size_t value);
  void set_number(const std::string& key, double value);
  void set_float(const std::string& key, double value);
  void set_texts(const std::string& key, const std::vector<std::string>& values);
  void set_integers(const std::string& key, const std::vector<std::int32_t>& values);

 private:
  std::optional<std::int64_t> find(const std::string& key, gguf_type type) const;
  std::optional<std::int64_t> find_array(const std::string& key, gguf_type element) const;

  std::unique_ptr<gguf_context, void (*)(gguf_context*)> context_;
};

}  // namespace tokendraw::llama
