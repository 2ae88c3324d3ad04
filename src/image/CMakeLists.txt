find_package(PNG REQUIRED)
tokendraw_find_library(turbojpeg turbojpeg.h)
tokendraw_find_library(exif libexif/exif-data.h)
tokendraw_library(image
  SOURCES image.cpp jpeg.cpp png.cpp
  PRIVATE tokendraw_digest tokendraw_params PNG::PNG tokendraw::turbojpeg tokendraw::exif)
set_target_properties(tokendraw_image PROPERTIES UNITY_BUILD ON)
