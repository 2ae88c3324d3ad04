#include "llama/import/json_value.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "text/utf8.h"

namespace tokendraw::llama {
namespace {

// Python writes and reads these words, which JSON lacks. No setting that we use may hold one.
std::string with_null_for_non_finite(std::string_view text) {
  std::string result;
  std::size_t copied = 0;
  bool is_in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') is_in_string = !is_in_string;
    if (letter == '\\') ++at;
    if (is_in_string || (letter != '-' && letter != 'I' && letter != 'N')) continue;
    for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
      if (!text.substr(at).starts_with(word)) continue;
      result.append(text.substr(copied, at - copied)).append("null");
      copied = at + word.size();
      at = copied - 1;
      break;
    }
  }
  return result.append(text.substr(copied));
}

}  // namespace

std::string read_file(const std::filesystem::path& file) {
  const std::string name = file.filename().string();
  const std::uintmax_t size = std::filesystem::file_size(file);
  if (size > kMaxJsonBytes) throw std::runtime_error(name + " is larger than 100 MB");
  std::string text(size, '\0');
  if (!std::ifstream(file, std::ios::binary).read(text.data(), std::ssize(text))) {
    throw std::runtime_error(name + " cannot be read");
  }
  return text;
}

std::string read_text(const std::filesystem::path& file) {
  return std::string(without_bom(read_file(file)));
}

JsonValue::JsonValue(nlohmann::json document, const std::string& file)
    : value_(std::make_shared<const nlohmann::json>(std::move(document))), place_(file + ":") {}

JsonValue JsonValue::parse(std::string_view text, const std::string& file) {
  JsonValue root;
  try {
    root = JsonValue(nlohmann::json::parse(with_null_for_non_finite(text)), file);
  } catch (const nlohmann::json::exception& error) {
    const std::string what = error.what();
    throw std::runtime_error(file + " is damaged:" + what.substr(what.find(']') + 1, 200));
  }
  if (!root.is_object()) throw std::runtime_error(file + " is damaged: it is not a JSON object");
  return root;
}

JsonValue JsonValue::with_defaults(std::string_view defaults) const {
  JsonValue result = *this;
  result.defaults_ = std::make_shared<const nlohmann::json>(nlohmann::json::parse(defaults));
  return result;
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
  JsonValue field = child(has_key(key) ? &value_->at(key) : nullptr, key);
  if (!has_key(key) && defaults_ && defaults_->contains(key)) {
    field.value_ = {defaults_, &defaults_->at(key)};
  }
  return field;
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

double JsonValue::positive() const {
  const double value = number();
  if (value < 1e-30 || value > 1e30) fail("must be from 1e-30 to 1e30");
  return value;
}

void JsonValue::require_flag(bool supported) const {
  if (flag_or(supported) != supported) refuse();
}

void JsonValue::require_one_of(const std::vector<std::string>& supported) const {
  if (!*this || std::ranges::find(supported, text()) != supported.end()) return;
  std::string list;
  for (const std::string& name : supported) list += (list.empty() ? "" : ", ") + name;
  refuse(list);
}

void JsonValue::fail(const std::string& problem) const {
  throw std::runtime_error(place_ + " " + problem);
}

void JsonValue::refuse(const std::string& supported) const {
  const bool is_short = value_ && value_->is_primitive();
  throw Unsupported(
      place_ + " " +
      (is_short
           ? value_->dump(-1, ' ', true, nlohmann::json::error_handler_t::replace).substr(0, 300) +
                 " "
           : "") +
      "is not supported" + (supported.empty() ? "" : ": only " + supported));
}

}  // namespace tokendraw::llama
