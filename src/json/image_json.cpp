#include "json/image_json.h"

#include <openssl/evp.h>
#include <strings.h>

#include <climits>
#include <memory>

#include "json/fields.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

std::string from_base64(std::string_view text, const std::string& field) {
  const std::unique_ptr<EVP_ENCODE_CTX, decltype(&EVP_ENCODE_CTX_free)> context(
      EVP_ENCODE_CTX_new(), EVP_ENCODE_CTX_free);
  if (!context) throw std::bad_alloc();
  EVP_DecodeInit(context.get());
  std::string bytes(text.size() / 4 * 3 + 3, '\0');
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  int size = 0, rest = 0;
  // OpenSSL would take a hyphen for the end of the data.
  if (text.size() > INT_MAX || text.find('-') != text.npos ||
      EVP_DecodeUpdate(context.get(), out, &size,
                       reinterpret_cast<const unsigned char*>(text.data()),
                       static_cast<int>(text.size())) < 0 ||
      EVP_DecodeFinal(context.get(), out + size, &rest) < 0) {
    throw InvalidRequest(field, "is a data: URL whose content is not base64");
  }
  bytes.resize(size + rest);
  return bytes;
}

}  // namespace

Image image_from_url(std::string_view url, const std::string& field) {
  constexpr std::string_view kScheme = "data:", kEncoding = ";base64";
  const auto has_at = [&](std::size_t at, std::string_view word) {
    return at < url.size() && url.size() - at >= word.size() &&
           strncasecmp(&url[at], word.data(), word.size()) == 0;
  };
  const std::size_t comma = url.find(',');
  if (!has_at(0, kScheme) || !has_at(comma - kEncoding.size(), kEncoding)) {
    throw InvalidRequest(field,
                         "must be a URL such as data:image/png;base64,...; no other is fetched");
  }
  std::string bytes = from_base64(url.substr(comma + 1), field);
  try {
    return Image::from_encoded(std::move(bytes));
  } catch (const InvalidRequest& error) {
    throw InvalidRequest(field, error.problem());
  }
}

Image image_from_json(const Json& url, const std::string& field) {
  if (url.is_object()) return image_from_json(member(url, "url"), field + ".url");
  if (!url.is_string()) refuse_value(url, field, "a data: URL");
  return image_from_url(url.get_ref<const std::string&>(), field);
}

}  // namespace tokendraw
