// Merges parameters from several places, and says where each value came from, which strategy they
// choose, and which of them have no effect.
//
//   const ParamSource sources[] = {{"request", request}, {"model", defaults}};
//   std::cout << explain(sources).reason;
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tokendraw/param_table.h"

namespace tokendraw {

/// Values from one place, such as "request", "generation_config.json" or "OpenAI default".
struct ParamSource {
  std::string name;       ///< Shown as Explanation::Value::source.
  SamplingParams params;  ///< What this place sets.
};

/// The first source that sets a value wins.
SamplingParams merge(std::span<const ParamSource> sources);

/// What a request will do, and why.
struct Explanation {
  /// One parameter.
  struct Value {
    const Parameter* parameter;  ///< Its row of the table.
    std::string text;            ///< Its value.
    std::string source;          ///< "default" if no source sets it.
    std::string no_effect;       ///< Why a value that was set changes nothing; empty if it counts.
  };

  SamplingParams params;      ///< The merged sources.
  Strategy strategy;          ///< The one that they choose.
  std::string reason;         ///< The rule that chose the strategy.
  std::vector<Value> values;  ///< Those that are set, and the defaults that this strategy reads.
};

/// Throws InvalidRequest if the merged values are not valid.
Explanation explain(std::span<const ParamSource> sources,
                    std::size_t vocab_size = kUnknownVocabSize);

}  // namespace tokendraw
