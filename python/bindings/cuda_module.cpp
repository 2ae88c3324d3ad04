// The CUDA back end, for tokendraw._gpu, which checks and allocates the tensors.
#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>

#include "tokendraw/cuda.h"

namespace tokendraw::python {
namespace {

namespace nb = nanobind;

template <typename T>
T* pointer(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

using FieldDict = nb::typed<nb::dict, nb::str, nb::any>;

// The numbers and tensors of a launch, by name. A missing name raises KeyError.
struct Fields {
  nb::dict values;

  template <typename T = std::size_t>
  T number(const char* name) const {
    return nb::cast<T>(values[name]);
  }

  // 0 for None.
  std::size_t bytes(const char* name) const {
    return values[name].is_none() ? 0 : nb::cast<std::size_t>(values[name].attr("nbytes"));
  }

  // Null for None, and for an empty tensor.
  template <typename T>
  T* address(const char* name) const {
    return bytes(name) == 0 ? nullptr
                            : pointer<T>(nb::cast<std::uintptr_t>(values[name].attr("data_ptr")()));
  }

  template <typename T>
  cuda::Table<T> table(const char* name, std::size_t width, const std::int32_t* index) const {
    return {.data = address<T>(name),
            .rows = bytes(name) / sizeof(T) / width,
            .width = width,
            .index = index};
  }

  cuda::Input input() const {
    const std::size_t size = number("vocab_size");
    return {.logits = {address<void>("logits"), number("rows"), size,
                       number<std::ptrdiff_t>("row_stride"), static_cast<DType>(number("dtype"))},
            .edits = {.mask = table<std::uint32_t>("mask", mask_words(size), nullptr),
                      .bias = table<float>("bias", size, address<std::int32_t>("bias_index"))}};
  }

  cuda::Params params() const {
    return {.seed = {.each = address<std::uint64_t>("seed")},
            .sequence = {.each = address<std::uint32_t>("sequence")},
            .position = {.each = address<std::uint32_t>("position")},
            .filters = address<Filters>("filters")};
  }
};

// Returns the address of a workspace of at least this many bytes.
using Workspace = std::function<std::uintptr_t(std::size_t)>;

// The GIL stays held, so that two threads on one stream cannot mix their launches.
template <typename Batch>
cuda::Context context_for(const Batch& batch, const Fields& fields, const Workspace& workspace) {
  const std::size_t bytes = cuda::workspace_bytes(batch);
  return {pointer<void>(workspace(bytes)), bytes, pointer<void>(fields.number("stream"))};
}

void sample(FieldDict values, const Workspace& workspace) {
  const Fields fields{std::move(values)};
  const cuda::SampleBatch batch{.input = fields.input(),
                                .params = fields.params(),
                                .tokens = fields.address<TokenId>("tokens"),
                                .status = fields.address<RowStatus>("status"),
                                .probs = fields.address<float>("probs"),
                                .logprobs = fields.address<float>("logprobs"),
                                .logprobs_mode = fields.number<bool>("is_processed")
                                                     ? LogprobsMode::processed
                                                     : LogprobsMode::raw,
                                .ranks = fields.address<std::int32_t>("ranks"),
                                .top_count = fields.number("top_count"),
                                .top_tokens = fields.address<TokenId>("top_tokens"),
                                .top_logprobs = fields.address<float>("top_logprobs")};
  cuda::sample(batch, context_for(batch, fields, workspace));
}

void verify_draft(FieldDict values, const Workspace& workspace) {
  const Fields fields{std::move(values)};
  const cuda::DraftBatch batch{.input = fields.input(),
                               .params = fields.params(),
                               .length = fields.number("length"),
                               .draft = fields.address<TokenId>("draft"),
                               .lengths = fields.address<std::int32_t>("lengths"),
                               .draft_probs = fields.address<float>("draft_probs"),
                               .status = fields.address<RowStatus>("status"),
                               .accepted = fields.address<std::int32_t>("accepted"),
                               .tokens = fields.address<TokenId>("tokens")};
  cuda::verify_draft(batch, context_for(batch, fields, workspace));
}

}  // namespace
}  // namespace tokendraw::python

NB_MODULE(_cuda, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  using namespace tokendraw::python;
  module.def("sample", sample);
  module.def("verify_draft", verify_draft);
}
