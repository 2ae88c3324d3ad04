// The table of sampling parameters: a row for each field of SamplingParams. Validation, JSON,
// flags, Python and the reference page all follow from it.
//
//   for (const Parameter& parameter : parameters()) {
//     if (parameter.is_set(params)) std::cout << parameter.name << parameter.value_text(params);
//   }
#pragma once

#include <cmath>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "tokendraw/params.h"

namespace tokendraw {

template <typename T>
using ParamField = std::optional<T> SamplingParams::*;

/// Visit it to read or write a parameter of any type.
using AnyParamField =
    std::variant<ParamField<bool>, ParamField<double>, ParamField<std::int64_t>,
                 ParamField<std::uint64_t>, ParamField<TokenId>, ParamField<std::vector<TokenId>>,
                 ParamField<std::vector<std::vector<TokenId>>>,
                 ParamField<std::vector<std::int64_t>>, ParamField<std::vector<float>>,
                 ParamField<std::vector<std::string>>, ParamField<std::map<TokenId, double>>,
                 ParamField<LogprobsMode>, ParamField<EarlyStopping>, ParamField<GuidedDecoding>,
                 ParamField<std::string>>;

/// The numbers that a parameter, or each of its elements, may take. NaN and infinity never pass.
struct ParamRange {
  double low = -HUGE_VAL;     ///< The least value.
  double high = HUGE_VAL;     ///< The greatest value.
  bool excludes_low = false;  ///< Whether `low` itself is out of range.
};

/// The strategies in which a parameter does anything.
enum class ParamScope { always, sampling, beam_search };

/// What a call must have to apply a parameter. Each level includes those before it.
enum class ParamNeeds {
  row,      ///< One row of logits.
  history,  ///< The sequence's tokens so far, as SequenceState and BeamSearch keep them.
  text,     ///< A tokenizer.
  model,    ///< The model and its KV cache, as the engine has them.
};

std::string_view to_string(ParamNeeds needs);

/// One row of the table.
struct Parameter {
  std::string_view name;              ///< The field's name.
  AnyParamField field;                ///< Where it is in SamplingParams.
  ParamRange range;                   ///< The values that validate() passes.
  ParamScope scope;                   ///< The strategies that read it.
  ParamNeeds needs;                   ///< A call that has less refuses it.
  std::string_view when_unset;        ///< The default, in words or as value_text() writes it.
  std::string_view help;              ///< One sentence, without its full stop.
  std::string_view needs_nothing_at;  ///< A value_text() beside the default that any call honours.

  bool is_set(const SamplingParams& params) const;
  std::string type_text() const;   ///< Such as "list of token ids".
  std::string range_text() const;  ///< Such as "in (0, 1]"; empty if any value will do.
  std::string value_text(const SamplingParams& params) const;  ///< `when_unset` if it is unset.
};

/// Every row, in the order of the fields.
std::span<const Parameter> parameters();

/// Null if there is no parameter of that name.
const Parameter* find_parameter(std::string_view name);

/// Throws InvalidRequest, with `advice` as its problem, for the first parameter that needs more
/// than is `available`. One that is set to its default, or to an empty list, needs nothing.
void check_needs(const SamplingParams& params, ParamNeeds available, std::string_view advice);

/// The candidate that `name` is near, begins, or is another engine's word for; empty if none is.
std::string_view nearest_name(std::string_view name, std::span<const std::string_view> candidates);

}  // namespace tokendraw
