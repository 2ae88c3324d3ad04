// Reads an image file on standard input. Writes "WIDTH HEIGHT\n" and its pixels, or the error.
#include <iostream>
#include <iterator>

#include "tokendraw/error.h"
#include "tokendraw/image.h"

int main() try {
  const auto image = tokendraw::Image::from_encoded({std::istreambuf_iterator(std::cin), {}});
  const tokendraw::Pixels pixels = image.decode();
  std::cout << image.width() << ' ' << image.height() << '\n' << pixels.rgb;
  return pixels.width == image.width() && pixels.height == image.height() ? 0 : 2;
} catch (const tokendraw::InvalidRequest& error) {
  std::cout << error.what();
  return 1;
}
