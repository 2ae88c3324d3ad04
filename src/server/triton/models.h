// The models that Triton's clients expect, with their tensors. All are served by the one engine.
#pragma once

#include <functional>

#include "json/fields.h"
#include "server/triton/fields.h"
#include "server/triton/tensor.h"

namespace tokendraw::server::triton {

inline constexpr std::string_view kModelVersion = "1";
inline constexpr std::string_view kExtensions[] = {
    "binary_tensor_data", "generate", "model_configuration", "model_repository", "statistics"};
inline constexpr std::string_view kHandoverTensor = "context_phase_params";
inline constexpr std::string_view kLlmapiPrefix = "sampling_param_";  // Before a parameter's name.

// One row of a batched tensor.
struct Slice {
  const Tensor& tensor;
  std::size_t first = 0;
  std::size_t size = 0;
};

struct TensorSpec {
  std::string_view name;
  Datatype type;
  Shape dims;  // Without the batch axis; -1 is any extent.
  bool is_required = false;
};

struct Input : TensorSpec {
  std::string_view stands_for;                      // The engine's name for it, if that is another.
  std::function<void(const Slice&, Fields&)> read;  // Empty if it sets no field.
};

// The llmapi model takes and gives text too, but has no batch axis, and defaults of its own.
enum class ModelKind { text, tokens, llmapi, preprocessing, postprocessing };

// How an ensemble's config describes it. The maps go from the step's tensors to the ensemble's.
// A step names its version: for the latest, perf_analyzer looks for one with calls of its own.
struct EnsembleStep {
  using TensorMap = std::vector<std::pair<std::string_view, std::string_view>>;

  std::string_view model;
  TensorMap inputs;
  TensorMap outputs;
};

struct ModelSpec {
  std::string_view name;
  ModelKind kind;
  std::string_view platform;
  std::vector<Input> inputs;  // The first sets the size of the batch.
  std::vector<TensorSpec> outputs;
  bool ends_with_empty_response = false;  // If the client can take one.
  bool joins_phases = false;              // Served only with disaggregated serving; see phases.h.
  std::vector<EnsembleStep> steps;
  std::string_view set = "inflight";  // The value of --triton-models that shows it.

  bool generates() const {
    return kind != ModelKind::preprocessing && kind != ModelKind::postprocessing;
  }
  bool is_batched() const { return kind != ModelKind::llmapi; }
  // The gpt set answers once, and has no sequence_length: its ids are padded with the end id.
  bool is_gpt() const { return set == "gpt"; }
  bool is_decoupled() const { return generates() && !is_gpt(); }
  std::size_t max_batch_size() const;
  Shape shape_of(const TensorSpec& tensor) const;  // With the batch axis, if there is one.
  std::string_view backend() const { return platform == "ensemble" ? "" : platform; }
  const Input* find_input(std::string_view input) const;
  const TensorSpec* find_output(std::string_view output) const;

  // Each refuses a name that is not one.
  [[noreturn]] void refuse_input(std::string_view input) const;
  [[noreturn]] void refuse_output(std::string_view output) const;
};

std::span<const ModelSpec> models();  // Of all sets.

// Throws an ApiError. An empty version is the latest.
const ModelSpec& find_model(std::string_view set, std::string_view name,
                            std::string_view version = {});

// Triton's names for parameters, which each model takes beside the table's own; the request
// parameters that have no effect here; and the inputs of features that tokendraw lacks.
const Dialect& dialect();

}  // namespace tokendraw::server::triton
