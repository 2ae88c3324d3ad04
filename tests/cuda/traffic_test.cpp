// The fast paths are taken: the shim counts what a call loads, which needs no clock.

#include <gtest/gtest.h>

#include "cuda/rows.h"
#include "cuda/shim/grid.h"
#include "cuda/staging.h"
#include "kernels/cuda/launch.h"

namespace tokendraw::testing {
namespace {

constexpr std::size_t kSize = 128256;
// 1,000, or less in a build with smaller blocks.
constexpr std::int64_t kLargeK = 1000 * cuda::kThreads / 256;

struct CountedCall {
  explicit CountedCall(const std::vector<float>& logits) {
    batch = {.input = {{staging.copy(logits), 1, kSize}},
             .tokens = staging.output(tokens, 1),
             .status = staging.output(status, 1)};
  }

  // In reads of the row.
  double loads() {
    const std::uint64_t before = shim::vector_loads();
    cuda::sample(batch, staging.context(batch, 4));
    staging.finish();
    EXPECT_EQ(status[0], RowStatus::ok);
    return static_cast<double>(shim::vector_loads() - before) * 4 / kSize;
  }

  Staging staging;
  std::vector<TokenId> tokens;
  std::vector<RowStatus> status;
  cuda::SampleBatch batch;
};

TEST(Traffic, ALargeTopKTakesOnePassAfterTheScan) {
  for (const auto& logits : {normal_logits(kSize, 2), clustered_logits(kSize)}) {
    for (const std::int64_t top_k : {kLargeK / 10, kLargeK}) {
      CountedCall call(logits);
      call.batch.params = {.top_k = {top_k}, .top_p = {0.9}};
      EXPECT_LT(call.loads(), top_k == kLargeK ? 2.25 : 1.2) << top_k;
    }
  }
}

TEST(Traffic, LikelyTokensAtLowIdsSpareTheOtherTiles) {
  CountedCall call(clustered_logits(kSize));
  call.batch.params.top_k = {kLargeK};
  EXPECT_LT(call.loads(), 1.4);
}

TEST(Traffic, MasksAndNeutralPenaltiesCostNoSecondRowOfLogits) {
  CountedCall call(clustered_logits(kSize));
  call.batch.params.top_k = {20};
  const std::size_t bytes = cuda::workspace_bytes(call.batch);
  cuda::Edits& edits = call.batch.input.edits;
  edits.mask = {call.staging.copy(std::vector<std::uint32_t>(kSize / 32, 0x55555555)), 1,
                kSize / 32};
  edits.penalties.counts = {call.staging.copy(std::vector<std::int32_t>(kSize)), 1, kSize};
  EXPECT_LT(call.loads(), 1.1);
  EXPECT_EQ(cuda::workspace_bytes(call.batch), bytes);
}

}  // namespace
}  // namespace tokendraw::testing
