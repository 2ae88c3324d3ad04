// The SamplingParams class of Python. Its keywords, properties and type stub follow the table.
#pragma once

#include <memory>
#include <optional>

#include "tokendraw/param_table.h"
#include "tokendraw/sequence.h"
#include "values.h"

namespace tokendraw::python {

// Python's SamplingParams. It cannot change, so what a draw needs of it is worked out once.
struct Params {
  // What a single draw needs: the filters, and the mask and bias that `state` owns.
  struct Prepared {
    SequenceState state;
    RowParams row;
  };

  SamplingParams values;
  mutable std::shared_ptr<const Prepared> prepared;  // For the vocabulary last seen; under the GIL.
};

inline const Params& read_params(nb::handle value) {
  if (!nb::isinstance<Params>(value) || !nb::inst_ready(value)) {
    refuse_type("params", "a SamplingParams", value);
  }
  return *nb::inst_ptr<Params>(value);
}

void bind_params(nb::module_& module);

}  // namespace tokendraw::python
