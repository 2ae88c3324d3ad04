// Sampling parameters to and from JSON, by the parameter table.
#pragma once

#include "json/parse.h"
#include "tokendraw/param_table.h"

namespace tokendraw {

// Null unsets the parameter. A wrong type is an InvalidRequest; ranges are left to validate().
void set_param(SamplingParams& params, const Parameter& parameter, const Json& value);

// Reads an object in which every key is a parameter's name. Does not call validate().
SamplingParams params_from_json(const Json& object);

// Null if the parameter is unset.
Json get_param(const SamplingParams& params, const Parameter& parameter);

// The values that are set, as params_from_json reads them.
Json to_json(const SamplingParams& params);

}  // namespace tokendraw
