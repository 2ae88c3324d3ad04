// The one source of seeds, for every request or row that gives none.
#pragma once

#include <cstdint>

namespace tokendraw::decode {

// Unpredictable, and below 2^53, so that a client whose numbers are doubles can send it back.
std::uint64_t fresh_seed();

}  // namespace tokendraw::decode
