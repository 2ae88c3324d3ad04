// src/image reads pictures, through libpng, libjpeg-turbo and libexif.
#pragma once

#include <string_view>

#include "tokendraw/image.h"

namespace tokendraw::image {

// Without `wants_pixels`, each reads only the header and leaves `rgb` empty. They throw
// InvalidRequest("image").
Pixels read_png(std::string_view bytes, bool wants_pixels);
Pixels read_jpeg(std::string_view bytes, bool wants_pixels);

}  // namespace tokendraw::image
