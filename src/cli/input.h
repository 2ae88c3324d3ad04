// The files that flags name.
#pragma once

#include <string>
#include <string_view>

#include "tokendraw/image.h"

namespace tokendraw::cli {

// A whole file of up to kMaxLineBytes, or stdin for "-", as TextReader reads it but for the last
// LF. Throws InvalidRequest(field).
std::string read_text(const std::string& field, const std::string& path);

// The header of a file of up to `max_bytes`. Throws InvalidRequest("image").
Image read_image(const std::string& path, std::size_t max_bytes);

// For a FILE|TEXT flag: the value itself if it holds `sign_of_text`, else the file that it names.
std::string text_or_file(const std::string& field, const std::string& value,
                         std::string_view sign_of_text);

}  // namespace tokendraw::cli
