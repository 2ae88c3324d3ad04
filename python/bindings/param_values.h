// Each type of the parameter table, to and from Python. None is unset.
#pragma once

#include "tokendraw/param_table.h"
#include "values.h"

namespace tokendraw::python {

void set_param(SamplingParams& params, const Parameter& parameter, nb::handle value);
nb::object get_param(const SamplingParams& params, const Parameter& parameter);

// The annotations of what set_param takes and get_param gives, without None.
struct TypeHints {
  const char* given;
  const char* stored;
};
TypeHints type_hints(const Parameter& parameter);

}  // namespace tokendraw::python
