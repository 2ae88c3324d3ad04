#pragma once

#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "tokendraw/params.h"

namespace tokendraw {

template <typename T>
using ParamField = std::optional<T> SamplingParams::*;

// Visit it to read or write a parameter of any type.
using AnyParamField =
    std::variant<ParamField<bool>, ParamField<double>, ParamField<std::int64_t>,
                 ParamField<std::uint64_t>, ParamField<TokenId>, ParamField<std::vector<TokenId>>,
                 ParamField<std::vector<std::vector<TokenId>>>,
                 ParamField<std::vector<std::int64_t>>, ParamField<std::vector<float>>,
                 ParamField<std::vector<std::string>>, ParamField<std::map<TokenId, double>>,
                 ParamField<LogprobsMode>, ParamField<EarlyStopping>, ParamField<GuidedDecoding>,
                 ParamField<std::string>>;

// The numbers that a parameter, or each of its elements, may take. NaN and infinity never pass.
struct ParamRange {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool excludes_low = false;
};

// The strategies in which a parameter does anything.
enum class ParamScope { always, sampling, beam_search };

struct Parameter {
  std::string_view name;
  AnyParamField field;
  ParamRange range;
  ParamScope scope;
  std::string_view when_unset;
  std::string_view help;

  bool is_set(const SamplingParams& params) const;
  std::string type_text() const;   // Such as "list of token ids".
  std::string range_text() const;  // Such as "in (0, 1]"; empty if any value will do.
  std::string value_text(const SamplingParams& params) const;  // `when_unset` if it is unset.
};

// The one declaration of every parameter. Validation, JSON, flags and docs all follow from it.
std::span<const Parameter> parameters();

// Null if there is no parameter of that name.
const Parameter* find_parameter(std::string_view name);

// The candidate that `name` is likeliest to be a misspelling of; empty if there are none.
std::string_view nearest_name(std::string_view name, std::span<const std::string_view> candidates);

}  // namespace tokendraw
