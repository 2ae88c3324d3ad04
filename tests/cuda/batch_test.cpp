// What only the CUDA back end has: the workspace, tables, and checks of the call as a whole.

#include <gtest/gtest.h>

#include <cmath>
#include <stdexcept>

#include "cuda/staging.h"

namespace tokendraw::testing {
namespace {

struct Greedy {
  // Row i peaks at token `size - 1 - i`, and comes second at token i.
  Greedy(std::size_t rows, std::size_t size) {
    std::vector<float> logits(rows * size);
    for (std::size_t i = 0; i < rows; ++i)
      logits[(i + 1) * size - 1 - i] = 2, logits[i * size + i] = 1;
    batch = {.input = {{staging.copy(logits), rows, size}},
             .params = {.temperature = {0}},
             .tokens = staging.output(tokens, rows),
             .status = staging.output(status, rows)};
  }

  const std::vector<TokenId>& run(const cuda::Context& context) {
    cuda::sample(batch, context);
    staging.finish();
    return tokens;
  }
  const std::vector<TokenId>& run() { return run(staging.context(batch)); }

  Staging staging;
  std::vector<TokenId> tokens;
  std::vector<RowStatus> status;
  cuda::SampleBatch batch;
};

using Tokens = std::vector<TokenId>;

TEST(Batch, OneWorkspaceServesCallsOfAnyShape) {
  const cuda::DeviceMemory workspace(1 << 16);
  for (const std::size_t blocks_per_row : {4, 1, 3, 0, 1000}) {
    const cuda::Context context{workspace.data(), workspace.size(), nullptr, blocks_per_row};
    EXPECT_EQ(Greedy(1, 1000).run(context), Tokens{999});
    EXPECT_EQ(Greedy(3, 500).run(context), (Tokens{499, 498, 497}));
  }
}

TEST(Batch, NegativeAndZeroStridesAreRead) {
  Greedy call(3, 40);
  LogitsView& logits = call.batch.input.logits;
  logits.data = logits.row(2);
  logits.row_stride = -40;
  EXPECT_EQ(call.run(), (Tokens{37, 38, 39}));
  const std::vector<std::uint32_t> low_ids{~0u, 0};
  call.batch.input.edits.mask = {call.staging.copy(low_ids), 3, 2, 0};
  EXPECT_EQ(call.run(), (Tokens{2, 1, 0}));
}

TEST(Batch, AnIndexOutOfRangeFailsItsRowAlone) {
  Greedy call(5, 40);
  call.batch.input.logits_row = call.staging.copy(Tokens{-1, 1, 2, 3, 4});
  cuda::Edits& edits = call.batch.input.edits;
  edits.tokens = call.staging.copy(std::vector<TokenEdit>{{7, 1, 9}});
  edits.token_count = 1;
  edits.starts = call.staging.copy(Tokens{0, 0, 2, 0, 1, 1});
  edits.bias = {call.staging.copy(std::vector<float>(4 * 40)), 4, 40};
  EXPECT_EQ(call.run(), (Tokens{-1, -1, -1, 7, -1}));
  for (const int row : {0, 1, 2, 4}) EXPECT_EQ(call.status[row], RowStatus::bad_params);
}

TEST(Batch, EditsThatAreNotSortedAsPromisedFailTheirRow) {
  constexpr int kSize = 1500, kEdits = 900;
  // Wherever the fault is, one of the blocks must see it. -1 is no fault.
  for (const int fault : {-1, 0, 28, 29, 450, 701, kEdits - 2}) {
    Greedy call(1, kSize);
    std::vector<TokenEdit> list(kEdits);
    for (int i = 0; i < kEdits; ++i) list[i] = {i * 5 / 3, 1, i == 600 ? 9.0f : 0.5f};
    if (fault >= 0) std::swap(list[fault], list[fault + 1]);
    cuda::Edits& edits = call.batch.input.edits;
    edits = {.tokens = call.staging.copy(list),
             .token_count = kEdits,
             .starts = call.staging.copy(Tokens{0, kEdits}),
             .are_sorted = true};
    EXPECT_EQ(call.run(call.staging.context(call.batch, 12)), Tokens{fault < 0 ? 1000 : -1});
    EXPECT_EQ(call.status[0], fault < 0 ? RowStatus::ok : RowStatus::bad_params) << fault;
    edits.are_sorted = false;
    EXPECT_EQ(call.run(call.staging.context(call.batch, 12)), Tokens{1000});
  }
}

TEST(Batch, RawLogprobsNeedNoOtherReport) {
  Greedy call(1, 3);
  std::vector<float> logprobs;
  call.batch.params = {.top_p = {.1}};
  call.batch.logprobs = call.staging.output(logprobs, 1);
  EXPECT_EQ(call.run(), Tokens{2});
  EXPECT_NEAR(logprobs[0], 2 - std::log(1 + std::exp(1) + std::exp(2)), 1e-6);
}

TEST(Batch, AFaultInTheCallIsNamed) {
  using Change = void (*)(cuda::SampleBatch&, cuda::Context&);
  const std::pair<const char*, Change> faults[] = {
      {"but needs", [](auto&, auto& context) { --context.workspace_bytes; }},
      {"workspace is null", [](auto&, auto& context) { context.workspace = nullptr; }},
      {"logits are null", [](auto& batch, auto&) { batch.input.logits.data = nullptr; }},
      {"vocab_size", [](auto& batch, auto&) { batch.input.logits.vocab_size = 0; }},
      {"2^24 rows", [](auto& batch, auto&) { batch.input.rows = 1 << 25; }},
      {"rows is 0", [](auto& batch, auto&) { batch.input.rows = 0; }},
      {"tokens is null", [](auto& batch, auto&) { batch.tokens = nullptr; }},
      {"status is null", [](auto& batch, auto&) { batch.status = nullptr; }},
      {"need logprobs", [](auto& batch, auto&) { batch.top_count = 2; }},
      {"and starts", [](auto& batch, auto&) { batch.input.edits.token_count = 1; }},
      {"their count",
       [](auto& batch, auto& context) {
         batch.input.slots.index = static_cast<std::int32_t*>(context.workspace);
       }},
      {"' counts",
       [](auto& batch, auto& context) {
         batch.input.edits.penalties.counts = {static_cast<std::int32_t*>(context.workspace), 1,
                                               39};
       }},
      {"' prompt",
       [](auto& batch, auto& context) {
         batch.input.edits.penalties.prompt = {static_cast<std::uint32_t*>(context.workspace), 1,
                                               1};
       }},
      {"a mask", [](auto& batch, auto& context) {
         batch.input.edits.mask = {static_cast<std::uint32_t*>(context.workspace), 1, 1};
       }}};
  for (const auto& [words, change] : faults) {
    Greedy call(1, 40);
    cuda::Context context = call.staging.context(call.batch);
    change(call.batch, context);
    std::string message;
    try {
      call.run(context);
    } catch (const std::invalid_argument& error) {
      message = error.what();
    }
    EXPECT_TRUE(message.find(words) != std::string::npos) << words << ": " << message;
  }
}

}  // namespace
}  // namespace tokendraw::testing
