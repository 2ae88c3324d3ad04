// Checked reading of a checkpoint's JSON files, with errors that name the file and the field.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace tokendraw::llama {

inline constexpr std::size_t kMaxJsonBytes = 100'000'000;  // The safetensors format's own limit.

// A whole file of at most kMaxJsonBytes; as text, without any byte order mark.
std::string read_file(const std::filesystem::path& file);
std::string read_text(const std::filesystem::path& file);

// A value that may be right, but that we do not import.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A place in a JSON file. Null is the same as missing. A getter that finds the wrong type throws
// std::runtime_error.
class JsonValue {
 public:
  JsonValue() = default;
  JsonValue(nlohmann::json document, const std::string& file);
  static JsonValue parse(std::string_view text, const std::string& file);

  // This object, whose operator[] falls back on a JSON object for the keys that it lacks.
  JsonValue with_defaults(std::string_view defaults) const;

  explicit operator bool() const;
  bool is_text() const;
  bool is_array() const;
  bool is_object() const;
  bool has_key(const std::string& key) const;  // Even if its value is null.

  JsonValue operator[](const std::string& key) const;
  JsonValue at(std::size_t index) const;
  std::size_t size() const;  // Of an array; 0 if missing.
  void for_each_item(const std::function<void(const JsonValue&)>& visit) const;
  void for_each_field(const std::function<void(const std::string&, const JsonValue&)>& visit) const;

  const std::string& text() const;
  std::string text_or(const std::string& fallback) const { return *this ? text() : fallback; }
  bool flag_or(bool fallback) const;
  double number() const;
  std::int64_t integer(std::int64_t least, std::int64_t most) const;
  double positive() const;  // And well within a float's range.
  double positive_or(double fallback) const { return *this ? positive() : fallback; }

  // These refuse any other value, but not a missing one.
  void require_flag(bool supported) const;
  void require_one_of(const std::vector<std::string>& supported) const;

  // Throws "FILE: FIELD problem".
  [[noreturn]] void fail(const std::string& problem) const;
  // Throws Unsupported: "FILE: FIELD VALUE is not supported", with what is.
  [[noreturn]] void refuse(const std::string& supported = {}) const;

 private:
  JsonValue child(const nlohmann::json* value, const std::string& step) const;

  std::shared_ptr<const nlohmann::json> value_;  // Owns the whole document.
  std::shared_ptr<const nlohmann::json> defaults_;
  std::string place_;
};

}  // namespace tokendraw::llama
