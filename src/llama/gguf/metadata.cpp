#include "llama/gguf/metadata.h"

#include <array>
#include <charconv>
#include <cmath>
#include <stdexcept>

namespace tokendraw::llama {
namespace {

void check_type(const std::string& key, gguf_type found, gguf_type wanted) {
  if (found != wanted) {
    throw std::runtime_error("the key " + key + " must hold " + gguf_type_name(wanted));
  }
}

// 0.6F was written for 0.6, not for 0.60000002384.
double shortest_decimal(float value) {
  std::array<char, 32> text{};
  const char* end = std::to_chars(text.data(), text.data() + text.size(), value).ptr;
  double result = value;
  std::from_chars(text.data(), end, result);
  return result;
}

std::optional<double> number_at(const gguf_context* context, std::int64_t index) {
  switch (gguf_get_kv_type(context, index)) {
    case GGUF_TYPE_FLOAT64:
      return gguf_get_val_f64(context, index);
    case GGUF_TYPE_FLOAT32:
      return shortest_decimal(gguf_get_val_f32(context, index));
    case GGUF_TYPE_INT32:
      return gguf_get_val_i32(context, index);
    case GGUF_TYPE_UINT32:
      return gguf_get_val_u32(context, index);
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<std::int64_t> Metadata::find(const std::string& key, gguf_type type) const {
  const std::int64_t index = gguf_find_key(get(), key.c_str());
  if (index < 0) return std::nullopt;
  check_type(key, gguf_get_kv_type(get(), index), type);
  return index;
}

std::optional<std::int64_t> Metadata::find_array(const std::string& key, gguf_type element) const {
  const auto index = find(key, GGUF_TYPE_ARRAY);
  if (index) check_type(key, gguf_get_arr_type(get(), *index), element);
  return index;
}

std::optional<std::string> Metadata::text(const std::string& key) const {
  if (const auto index = find(key, GGUF_TYPE_STRING)) return gguf_get_val_str(get(), *index);
  return std::nullopt;
}

std::optional<bool> Metadata::flag(const std::string& key) const {
  if (const auto index = find(key, GGUF_TYPE_BOOL)) return gguf_get_val_bool(get(), *index);
  return std::nullopt;
}

std::optional<std::uint32_t> Metadata::count(const std::string& key) const {
  if (const auto index = find(key, GGUF_TYPE_UINT32)) return gguf_get_val_u32(get(), *index);
  return std::nullopt;
}

std::optional<double> Metadata::number(const std::string& key) const {
  const std::int64_t index = gguf_find_key(get(), key.c_str());
  const std::optional<double> value = index < 0 ? std::nullopt : number_at(get(), index);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::vector<std::string> Metadata::texts(const std::string& key) const {
  const auto index = find_array(key, GGUF_TYPE_STRING);
  std::vector<std::string> values(index ? gguf_get_arr_n(get(), *index) : 0);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = gguf_get_arr_str(get(), *index, i);
  return values;
}

std::vector<std::int32_t> Metadata::integers(const std::string& key) const {
  const auto index = find_array(key, GGUF_TYPE_INT32);
  if (!index) return {};
  const auto* data = static_cast<const std::int32_t*>(gguf_get_arr_data(get(), *index));
  return {data, data + gguf_get_arr_n(get(), *index)};
}

void Metadata::set_text(const std::string& key, const std::string& value) {
  gguf_set_val_str(get(), key.c_str(), value.c_str());
}

void Metadata::set_flag(const std::string& key, bool value) {
  gguf_set_val_bool(get(), key.c_str(), value);
}

void Metadata::set_count(const std::string& key, std::size_t value) {
  gguf_set_val_u32(get(), key.c_str(), static_cast<std::uint32_t>(value));
}

void Metadata::set_number(const std::string& key, double value) {
  gguf_set_val_f64(get(), key.c_str(), value);
}

void Metadata::set_float(const std::string& key, double value) {
  gguf_set_val_f32(get(), key.c_str(), static_cast<float>(value));
}

void Metadata::set_texts(const std::string& key, const std::vector<std::string>& values) {
  std::vector<const char*> pointers;
  pointers.reserve(values.size());
  for (const std::string& value : values) pointers.push_back(value.c_str());
  gguf_set_arr_str(get(), key.c_str(), pointers.data(), pointers.size());
}

void Metadata::set_integers(const std::string& key, const std::vector<std::int32_t>& values) {
  if (values.empty()) return;
  gguf_set_arr_data(get(), key.c_str(), GGUF_TYPE_INT32, values.data(), values.size());
}

}  // namespace tokendraw::llama
