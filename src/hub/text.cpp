#include "hub/text.h"

#include <curl/curl.h>

#include <algorithm>
#include <filesystem>
#include <memory>

namespace tokendraw::hub {
namespace {

using CurlText = std::unique_ptr<char, void (*)(void*)>;

}  // namespace

std::string escape(std::string_view text) {
  return CurlText(curl_easy_escape(nullptr, std::string(text).c_str(), 0), curl_free).get();
}

std::string escape_path(std::string_view path) {
  std::string escaped = escape(path);
  for (std::size_t at = 0; (at = escaped.find("%2F", at)) != std::string::npos;) {
    escaped.replace(at, 3, "/");
  }
  return escaped;
}

std::string unescape(std::string_view text) {
  int size = 0;
  const CurlText plain(curl_easy_unescape(nullptr, std::string(text).c_str(), 0, &size), curl_free);
  return printable({plain.get(), static_cast<std::size_t>(size)});
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

bool stays_inside(const std::string& name) {
  const std::filesystem::path path = name;
  const auto is_plain = [](const auto& part) { return part != "" && part != "." && part != ".."; };
  return !name.empty() && printable(name) == name && path.is_relative() &&
         std::ranges::all_of(path, is_plain);
}

}  // namespace tokendraw::hub
