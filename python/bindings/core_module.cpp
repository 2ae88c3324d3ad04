// tokendraw._core: the sampler for Python. It needs neither a model nor PyTorch.
#include <nanobind/stl/string_view.h>

#include "batch.h"

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  using namespace tokendraw::python;
  module.attr("version") = TOKENDRAW_VERSION;
  bind_params(module);
  bind_draws(module);
  bind_ops(module);
  bind_sequences(module);
  module.def("set_num_threads", set_num_threads, nb::arg("threads").none(),
             nb::sig("def set_num_threads(threads: int) -> None"),
             "How many threads share the rows of a call. The default is 1.");
  module.def("vector_target", tokendraw::Sampler::target,
             "The vector instructions in use, such as 'AVX2'.");
}
