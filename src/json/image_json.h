// Reads the images that a request carries inline, as data: URLs.
#pragma once

#include <string>
#include <string_view>

#include "json/parse.h"
#include "tokendraw/image.h"

namespace tokendraw {

// The image in a data: URL. Any other URL or path is refused, since whoever sent it must not make
// this process fetch or open anything. Throws InvalidRequest(field).
Image image_from_url(std::string_view url, const std::string& field);

// The same for a string, or for OpenAI's {"url": ...}.
Image image_from_json(const Json& url, const std::string& field);

}  // namespace tokendraw
