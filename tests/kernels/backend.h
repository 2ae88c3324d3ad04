#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "tokendraw/sampler.h"

namespace tokendraw::testing {

// One implementation of the kernel. The same test bodies run over all of them.
struct Backend {
  std::string name;
  std::function<void(const LogitsView&, std::span<const RowParams>, std::span<RowResult>)> sample;
  std::function<void(const LogitsView&, std::span<const CandidateRow>, std::span<CandidateResult>)>
      candidates;
  int random_cases = 1500;         // How many a property test tries.
  std::size_t named_logprobs = 0;  // How many it asks for. CUDA reports none.
};

// Each test program defines its own.
std::vector<Backend> backends();

inline void PrintTo(const Backend& backend, std::ostream* out) { *out << backend.name; }

inline LogitsView one_row(const std::vector<float>& logits) {
  return {logits.data(), 1, logits.size()};
}

class BackendTest : public ::testing::TestWithParam<Backend> {
 protected:
  static RowResult draw_view(const LogitsView& logits, const RowParams& params) {
    RowResult result;
    GetParam().sample(logits, {&params, 1}, {&result, 1});
    return result;
  }

  static RowResult draw(const std::vector<float>& logits, const RowParams& params) {
    return draw_view(one_row(logits), params);
  }
};

}  // namespace tokendraw::testing
