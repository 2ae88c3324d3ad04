// Misuse that a host cannot see: a row gets its token or fails, and the workspace serves the next
// call. The shim lets a test act between two blocks of a launch.

#include <gtest/gtest.h>

#include "cuda/rows.h"
#include "cuda/shim/grid.h"
#include "cuda/staging.h"
#include "kernels/reference/reference.h"

namespace tokendraw::testing {
namespace {

constexpr std::size_t kRows = 2, kBlocksPerRow = 4, kBlocks = kRows * kBlocksPerRow;
constexpr TokenId kSpare = 3;

struct SplitCall {
  explicit SplitCall(std::size_t size) : logits(normal_logits(kRows * size, 3)) {
    batch = {.input = {{staging.copy(logits), kRows, size}},
             .params = {.temperature = {.each = temperature}, .top_p = {0.7}},
             .tokens = staging.output(tokens, kRows),
             .status = staging.output(status, kRows),
             .fallback_token = kSpare};
  }

  // The outputs start as a success with a wrong token, as an earlier step would have left them.
  void run(cuda::DeviceMemory& workspace, std::size_t blocks_per_row = kBlocksPerRow) {
    std::fill_n(batch.tokens, kRows, -7);
    std::fill_n(batch.status, kRows, RowStatus::ok);
    cuda::sample(batch, {workspace.data(), workspace.size(), nullptr, blocks_per_row});
    staging.finish();
  }

  // Returns how many rows failed. The others must be right for the parameters as they now are.
  int failures() const {
    int count = 0;
    for (std::size_t i = 0; i < kRows; ++i) {
      const RowParams row{.filters = {.temperature = temperature[i], .top_p = 0.7},
                          .edits = {.mask = mask},
                          .logits_row = i};
      RowResult expected;
      reference::sample({logits.data(), kRows, logits.size() / kRows}, {&row, 1}, {&expected, 1});
      EXPECT_EQ(tokens[i], status[i] == RowStatus::ok ? expected.token : kSpare) << i;
      count += status[i] != RowStatus::ok;
    }
    return count;
  }

  Staging staging;
  std::vector<float> logits;
  float* temperature = staging.copy(std::vector<float>(kRows, 1));
  std::span<const std::uint32_t> mask;
  std::vector<TokenId> tokens;
  std::vector<RowStatus> status;
  cuda::SampleBatch batch;
};

TEST(Hazards, AWorkspaceMayHoldAnything) {
  SplitCall call(1000);
  cuda::DeviceMemory workspace(1 << 14);
  const std::span words(static_cast<std::uint32_t*>(workspace.data()), workspace.size() / 4);
  for (const std::uint32_t garbage : {1u, 3u, ~0u, 0x3f800000u}) {
    // Over the whole of each counter, and over either half.
    for (const auto& [first, step] : {std::pair{0, 1}, {0, 2}, {1, 2}}) {
      for (std::size_t i = first; i < words.size(); i += step) words[i] = garbage;
      call.run(workspace);
      EXPECT_EQ(call.failures(), 0) << garbage;
    }
  }
}

TEST(Hazards, AParameterThatChangesDuringALaunch) {
  cuda::DeviceMemory workspace(1 << 14);
  for (const auto& [before, after] : {std::pair{1.0f, -1.0f}, {-1.0f, 1.0f}, {0.1f, 3.0f}}) {
    SplitCall call(1000);
    int failures = 0;
    for (std::uint32_t blocks = 1; blocks < kBlocksPerRow; ++blocks) {
      std::fill_n(call.temperature, kRows, before);
      shim::interrupt_after(blocks, [&] { std::fill_n(call.temperature, kRows, after); });
      call.run(workspace);
      failures += call.failures();

      std::fill_n(call.temperature, kRows, 1);
      call.run(workspace);
      EXPECT_EQ(call.failures(), 0);
    }
    EXPECT_GE(failures, 3);
  }
}

TEST(Hazards, AMaskRowThatChangesDuringALaunch) {
  cuda::DeviceMemory workspace(1 << 14);
  SplitCall call(1024);
  const std::vector<std::uint32_t> mask(32, 0x00010001);
  std::int32_t* index = call.staging.copy(std::vector<std::int32_t>(kRows, -1));
  call.batch.input.edits.mask = {call.staging.copy(mask), 1, 32, 32, index};
  call.mask = mask;
  shim::interrupt_after(1, [&] { std::fill_n(index, kRows, 0); });
  call.run(workspace);
  EXPECT_EQ(call.failures(), 1);
  call.run(workspace);
  EXPECT_EQ(call.failures(), 0);
}

TEST(Hazards, TwoCallsThatOverlapInOneWorkspace) {
  cuda::DeviceMemory workspace(1 << 14);
  for (const std::size_t other_blocks : {1, 3, 4}) {
    SplitCall call(1000), other(other_blocks == 4 ? 1001 : 1500);
    for (std::uint32_t blocks = 1; blocks < kBlocks; blocks += 2) {
      shim::interrupt_after(blocks, [&] { other.run(workspace, other_blocks); });
      call.run(workspace);
      EXPECT_GT(call.failures() + other.failures(), 0);

      call.run(workspace);
      other.run(workspace, other_blocks);
      EXPECT_EQ(call.failures() + other.failures(), 0);
    }
  }
}

}  // namespace
}  // namespace tokendraw::testing
