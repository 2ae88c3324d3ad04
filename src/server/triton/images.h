// Turns a row's image inputs, data: URLs or pixels, into a prompt with images.
#pragma once

#include "server/triton/fields.h"
#include "tokendraw/request.h"

namespace tokendraw::server::triton {

// Puts the row's images, if it has any, into the request's text: one at each placeholder, or all
// first if there is none. Throws InvalidRequest.
void add_images(const Fields& row, std::string_view placeholder, Request& request);

}  // namespace tokendraw::server::triton
