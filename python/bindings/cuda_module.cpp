// tokendraw._cuda: the operators of tokendraw.ops for CUDA tensors.
#include "op_call.h"

namespace tokendraw::python {
namespace {

// `allocate(bytes)` returns a tensor. PyTorch hands its memory out again only on the same stream,
// so it may be dropped as soon as the kernels are queued.
template <typename Batch>
void launch(void (*kernels)(const Batch&, const cuda::Context&), const Batch& batch,
            nb::handle allocate, std::uintptr_t stream) {
  const std::size_t bytes = cuda::workspace_bytes(batch);
  const nb::object workspace = allocate(bytes);
  const auto address = nb::cast<std::uintptr_t>(workspace.attr("data_ptr")());
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  kernels(batch, {reinterpret_cast<void*>(address), bytes, reinterpret_cast<void*>(stream)});
}

void sample(ByName arguments, ByName outputs, nb::handle allocate, std::uintptr_t stream) {
  OpCall call(std::move(arguments), std::move(outputs));
  launch(cuda::sample, call.sample_batch(), allocate, stream);
}

void verify_draft(ByName arguments, ByName outputs, nb::handle allocate, std::uintptr_t stream) {
  OpCall call(std::move(arguments), std::move(outputs));
  launch(cuda::verify_draft, call.draft_batch(), allocate, stream);
}

}  // namespace
}  // namespace tokendraw::python

NB_MODULE(_cuda, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  using namespace tokendraw::python;
  module.def("require_device", tokendraw::cuda::require_device);
  module.def("op_sample", sample);
  module.def("op_verify_draft", verify_draft);
}
