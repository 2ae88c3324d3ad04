// Reads Triton's two kinds of HTTP body, infer and generate. Faults are InvalidRequest.
#pragma once

#include <map>

#include "server/triton/messages.h"

namespace tokendraw::server::triton {

struct InferBody {
  InferRequest request;
  bool is_binary_by_default = false;
  std::map<std::string, bool, std::less<>> binary_choices;  // By output.

  bool is_binary(std::string_view output) const;
};

// `binary` is what follows the JSON: the data of the inputs that have a binary_data_size.
InferBody read_infer(const ModelSpec& model, const Json& head, std::string_view binary);

// Where the JSON ends. `head_length` is the Inference-Header-Content-Length header; empty if the
// body is all JSON.
std::size_t json_length(std::string_view body, std::string_view head_length);

InferRequest read_generate(const ModelSpec& model, const Json& body);

}  // namespace tokendraw::server::triton
