// A Triton request and its responses, apart from their transport.
#pragma once

#include "server/service/api_error.h"
#include "server/triton/models.h"

namespace tokendraw::server::triton {

// Of a request's inputs, outputs and parameters, each.
inline constexpr std::size_t kMaxTensors = 256;

enum class RequestType { context_and_generation, context_only, generation_only };

struct InferRequest {
  const ModelSpec* model = nullptr;
  std::string id;
  std::vector<Tensor> inputs;
  std::vector<std::string> outputs;  // Empty asks for the usual ones.
  RequestType type = RequestType::context_and_generation;
};

struct InferResponse {
  std::vector<Tensor> outputs;
};

// Throws InvalidRequest(field) if `count` is over kMaxTensors.
void check_tensor_count(std::size_t count, const char* field = "inputs");

// Takes one of a request's `parameters`, of which only request_type has an effect. `text` is its
// value, if that is a string. Throws InvalidRequest unless Triton reserves the name.
void take_parameter(InferRequest& request, std::string_view name, std::string_view text);

// Checks the request's names and shapes against its model, and reads each row of the batch. Notes
// the names that the client used in `aliases`.
std::vector<Fields> read_rows(const InferRequest& request, FieldAliases& aliases);

// Throws InvalidRequest if a row lacks a value that its model needs.
void require_inputs(const ModelSpec& model, const Fields& row);

}  // namespace tokendraw::server::triton
