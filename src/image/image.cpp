#include "tokendraw/image.h"

#include "image/formats.h"
#include "text/digest.h"
#include "tokendraw/error.h"

namespace tokendraw {

struct Image::Source {
  Pixels pixels;  // For a file, only the size.
  std::string file;
  Pixels (*read)(std::string_view, bool) = nullptr;
};

Image Image::from_encoded(std::string bytes) {
  const auto read = bytes.starts_with("\x89PNG")        ? image::read_png
                    : bytes.starts_with("\xFF\xD8\xFF") ? image::read_jpeg
                                                        : nullptr;
  if (read == nullptr) throw InvalidRequest("image", "must be a PNG or a JPEG file");
  Pixels size = read(bytes, false);
  return Image(std::make_shared<Source>(Source{std::move(size), std::move(bytes), read}));
}

Image Image::from_pixels(Pixels pixels) {
  const std::size_t size = pixels.rgb.size();
  if (size == 0 || pixels.width == 0 || pixels.width > size || size % (3 * pixels.width) != 0 ||
      size / (3 * pixels.width) != pixels.height) {
    throw InvalidRequest("image", "must have pixels, and three bytes for each");
  }
  return Image(std::make_shared<Source>(Source{std::move(pixels)}));
}

std::size_t Image::width() const { return source_->pixels.width; }
std::size_t Image::height() const { return source_->pixels.height; }
std::size_t Image::encoded_bytes() const { return source_->file.size(); }

std::string Image::digest() const {
  Digest digest("SHA256");
  digest.add(std::to_string(width()) + ' ' + std::to_string(encoded_bytes()) + ' ');
  digest.add(source_->file);
  digest.add(source_->pixels.rgb);
  return digest.finish();
}

Pixels Image::decode() const {
  return source_->read ? source_->read(source_->file, true) : source_->pixels;
}

}  // namespace tokendraw
