// The server's switches for the LMI protocol, which hold for every call.
#pragma once

namespace tokendraw::server::lmi {

struct Options {
  bool tgi_compat = false;       // Replies take the shapes of Text Generation Inference.
  bool trtllm_defaults = false;  // `do_sample` brings the values of LMI's TensorRT-LLM handler.
};

}  // namespace tokendraw::server::lmi
