// Numbers as the messages about parameters write them.
#pragma once

#include <string>

namespace tokendraw {

// The shortest text that reads back as the same number.
std::string number_text(double value);

}  // namespace tokendraw
