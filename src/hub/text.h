// Names on their way into a URL, out of one, or to a terminal.
#pragma once

#include <string>
#include <string_view>

namespace tokendraw::hub {

// Percent-encoding. escape_path() leaves the slashes.
std::string escape(std::string_view text);
std::string escape_path(std::string_view path);
std::string unescape(std::string_view text);

// Text from a server, made safe for a terminal.
std::string printable(std::string text);

// Whether it is a relative path that cannot lead out of a folder.
bool stays_inside(const std::string& name);

}  // namespace tokendraw::hub
