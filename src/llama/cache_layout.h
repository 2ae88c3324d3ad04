// What libllama keeps for a sequence. A model has one or more of three kinds of layer:
//
//   full attention   ████████████████   a cell for each token, so it can be cut anywhere
//   sliding window   ··········██████   other tokens may take the cells that have left the window
//   recurrent        ···············█   one state, which each token overwrites
#pragma once

#include <string>

#include "llama/context.h"

namespace tokendraw::llama {

struct CacheLayout {
  StateFormat format;  // Its identity tells only how libllama lays a state out.
  bool is_recurrent = false;

  // Checkpoints of no tokens and of one. Loading the first drops a sequence's recurrent state, and
  // the second all its window, which no other call does without dropping its other cells.
  std::string no_state;
  std::string least_window;

  bool forgets() const { return is_recurrent || format.window > 0; }
};

// libllama does not say, so this runs three tokens in an empty context and sees what they leave.
CacheLayout measure_layout(Context& context);

}  // namespace tokendraw::llama
