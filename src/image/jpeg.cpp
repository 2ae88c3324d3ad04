#include <libexif/exif-data.h>
#include <turbojpeg.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "image/formats.h"
#include "tokendraw/error.h"

namespace tokendraw::image {
namespace {

// How the stored pixels are to be shown: flipped, and then with rows and columns swapped.
struct Orientation {
  bool flips_columns = false;
  bool flips_rows = false;
  bool transposes = false;
};

Orientation read_orientation(const unsigned char* bytes, std::size_t size) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(bytes, std::min<std::size_t>(size, UINT32_MAX)), exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return {};
  const int code = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return {code == 2 || code == 3 || code == 7 || code == 8,
          code == 3 || code == 4 || code == 6 || code == 7, code >= 5 && code <= 8};
}

// Adobe's programs, which make nearly all CMYK files, store how much light each ink leaves.
void cmyk_to_rgb(std::string& values) {
  const std::size_t count = values.size() / 4;
  for (std::size_t i = 0; i < count; ++i) {
    const unsigned black = static_cast<unsigned char>(values[4 * i + 3]);
    for (std::size_t channel = 0; channel < 3; ++channel) {
      const unsigned value = static_cast<unsigned char>(values[4 * i + channel]);
      values[3 * i + channel] = static_cast<char>((value * black + 127) / 255);
    }
  }
  values.resize(3 * count);
}

Pixels upright(Pixels stored, Orientation orientation) {
  const auto [flips_columns, flips_rows, transposes] = orientation;
  if (!flips_columns && !flips_rows && !transposes) return stored;
  Pixels shown{stored.width, stored.height, std::string(stored.rgb.size(), '\0')};
  if (transposes) std::swap(shown.width, shown.height);
  for (std::size_t y = 0; y < stored.height && !stored.rgb.empty(); ++y) {
    for (std::size_t x = 0; x < stored.width; ++x) {
      std::size_t column = flips_columns ? stored.width - 1 - x : x;
      std::size_t row = flips_rows ? stored.height - 1 - y : y;
      if (transposes) std::swap(column, row);
      std::copy_n(&stored.rgb[3 * (y * stored.width + x)], 3,
                  &shown.rgb[3 * (row * shown.width + column)]);
    }
  }
  return shown;
}

}  // namespace

Pixels read_jpeg(std::string_view bytes, bool wants_pixels) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  if (!decoder) throw std::bad_alloc();
  const auto check = [&](int status) {
    const std::string message = status == 0 ? "" : tjGetErrorStr2(decoder.get());
    // Many cameras pad their files, which loses nothing. Other warnings mean missing pixels.
    const bool is_harmless = tjGetErrorCode(decoder.get()) == TJERR_WARNING &&
                             message.find("extraneous bytes") != message.npos;
    if (status != 0 && !is_harmless) throw InvalidRequest("image", "is a damaged JPEG: " + message);
  };
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  int width = 0, height = 0, subsampling = 0, colours = 0;
  check(tjDecompressHeader3(decoder.get(), data, bytes.size(), &width, &height, &subsampling,
                            &colours));
  if (width <= 0 || height <= 0)
    throw InvalidRequest("image", "is a damaged JPEG: it has no picture");
  Pixels pixels{static_cast<std::size_t>(width), static_cast<std::size_t>(height)};
  if (wants_pixels) {
    const int format = colours == TJCS_CMYK || colours == TJCS_YCCK ? TJPF_CMYK : TJPF_RGB;
    pixels.rgb.resize(pixels.width * pixels.height * tjPixelSize[format]);
    // A progressive file with endless scans would take minutes.
    check(tjDecompress2(decoder.get(), data, bytes.size(),
                        reinterpret_cast<unsigned char*>(pixels.rgb.data()), width, 0, height,
                        format, TJFLAG_LIMITSCANS));
    if (format == TJPF_CMYK) cmyk_to_rgb(pixels.rgb);
  }
  return upright(std::move(pixels), read_orientation(data, bytes.size()));
}

}  // namespace tokendraw::image
