// The playground's web page: the files of web/, compiled into the program.
#pragma once

#include <span>
#include <string_view>

namespace tokendraw::server::playground {

struct Asset {
  std::string_view path;  // "/" for the page itself.
  std::string_view content_type;
  std::string_view body;
};

// None has an inline script or style, or loads anything from elsewhere.
std::span<const Asset> assets();

}  // namespace tokendraw::server::playground
