#include "llama/import/json_value.h"

#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "text/utf8.h"

namespace tokendraw::llama {

std::string read_text(const std::filesystem::path& file) {
  const std::string name = file.filename().string();
  const std::uintmax_t size = std::filesystem::file_size(file);
  if (size > kMaxJsonBytes) throw std::runtime_error(name + " is larger than 100 MB");
  std::string text(size, '\0');
  if (!std::ifstream(file, std::ios::binary).read(text.data(), std::ssize(text))) {
    throw std::runtime_error(name + " cannot be read");
  }
  return std::string(without_bom(text));
}

JsonValue JsonValue::parse(std::string_view text, const std::string& file) {
  JsonValue root;
  root.place_ = file + ":";
  try {
    root.value_ = std::make_shared<const nlohmann::json>(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception& error) {
    const std::string what = error.what();
    throw std::runtime_error(file + " is damaged:" + what.substr(what.find(']') + 1, 200));
  }
  if (!root.is_object()) throw std::runtime_error(file + " is damaged: it is not a JSON object");
  return root;
}

JsonValue::operator bool() const { return value_ && !value_->is_null(); }
bool JsonValue::is_text() const { return value_ && value_->is_string(); }
bool JsonValue::is_array() const { return value_ && value_->is_array(); }
bool JsonValue::is_object() const { return value_ && value_->is_object(); }
bool JsonValue::has_key(const std::string& key) const { return value_ && value_->contains(key); }

JsonValue JsonValue::child(const nlohmann::json* value, const std::string& step) const {
  JsonValue result;
  if (value != nullptr) result.value_ = {value_, value};
  result.place_ = place_ + (place_.ends_with(':') ? " " : ".") + step.substr(0, 100);
  return result;
}

JsonValue JsonValue::operator[](const std::string& key) const {
  if (*this && !is_object()) fail("must be an object");
  return child(has_key(key) ? &value_->at(key) : nullptr, key);
}

std::size_t JsonValue::size() const {
  if (*this && !is_array()) fail("must be an array");
  return *this ? value_->size() : 0;
}

JsonValue JsonValue::at(std::size_t index) const {
  return child(index < size() ? &(*value_)[index] : nullptr, std::to_string(index));
}

void JsonValue::for_each_item(const std::function<void(const JsonValue&)>& visit) const {
  for (std::size_t index = 0; index < size(); ++index) visit(at(index));
}

void JsonValue::for_each_field(
    const std::function<void(const std::string&, const JsonValue&)>& visit) const {
  if (!*this) return;
  if (!is_object()) fail("must be an object");
  for (auto field = value_->begin(); field != value_->end(); ++field) {
    visit(field.key(), child(&*field, field.key()));
  }
}

const std::string& JsonValue::text() const {
  if (!is_text()) fail(*this ? "must be a string" : "is missing");
  return value_->get_ref<const std::string&>();
}

bool JsonValue::flag_or(bool fallback) const {
  if (!*this) return fallback;
  if (!value_->is_boolean()) fail("must be true or false");
  return value_->get<bool>();
}

double JsonValue::number() const {
  if (!*this) fail("is missing");
  if (!value_->is_number()) fail("must be a number");
  return value_->get<double>();
}

std::int64_t JsonValue::integer(std::int64_t least, std::int64_t most) const {
  const double value = number();
  if (!value_->is_number_integer() || value < static_cast<double>(least) ||
      value > static_cast<double>(most)) {
    fail("must be an integer from " + std::to_string(least) + " to " + std::to_string(most));
  }
  return value_->get<std::int64_t>();
}

void JsonValue::fail(const std::string& problem) const {
  throw std::runtime_error(place_ + " " + problem);
}

void JsonValue::refuse(const std::string& supported) const {
  const bool is_short = value_ && value_->is_primitive();
  fail((is_short ? value_->dump(-1, ' ', true).substr(0, 300) + " " : "") + "is not supported" +
       (supported.empty() ? "" : ": only " + supported));
}

}  // namespace tokendraw::llama
