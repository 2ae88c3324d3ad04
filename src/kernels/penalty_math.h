// The presence and frequency penalties, shared by every back end.
#pragma once

#include <cfloat>
#include <cmath>

#include "params/host_device.h"

namespace tokendraw::kernels {

// The TokenEdit::offset of a token that was counted `count` times. It stays finite, so that no
// penalty bans a token.
TOKENDRAW_HOST_DEVICE inline float penalty_offset(double presence, double frequency, double count) {
  if (count <= 0) return 0;
  constexpr double kLimit = FLT_MAX;
  return static_cast<float>(fmin(fmax(-(presence + frequency * count), -kLimit), kLimit));
}

}  // namespace tokendraw::kernels
