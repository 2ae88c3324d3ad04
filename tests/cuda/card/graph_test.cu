#include <gtest/gtest.h>

#include "cuda/staging.h"
#include "kernels/cuda/check.h"
#include "kernels/reference/reference.h"

namespace tokendraw::testing {
namespace {

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

template <auto kDestroy, typename Handle>
Owned<Handle> own(Handle handle) {
  return Owned<Handle>(handle, [](Handle owned) { EXPECT_EQ(kDestroy(owned), cudaSuccess); });
}

// Capture in this mode fails if a call allocates or waits.
TEST(Graph, ReplaysWithNewParameters) {
  std::vector<float> logits(128256);
  for (std::size_t i = 0; i < logits.size(); ++i) logits[i] = (i * 7919 % 10007) * 1e-3f;
  const LogitsView view{logits.data(), 1, logits.size()};
  Staging staging;
  cuda::DeviceMemory position(sizeof(std::uint32_t));
  std::vector<TokenId> tokens;
  std::vector<RowStatus> status;
  cuda::SampleBatch batch;
  batch.input.logits = staging.logits(view, 0);
  batch.input.rows = 1;
  batch.params.top_k.all = 50;
  batch.params.position.each = static_cast<std::uint32_t*>(position.data());
  batch.tokens = staging.output(tokens, 1);
  batch.status = staging.output(status, 1);
  cuda::Context context = staging.context(batch);

  cudaStream_t stream = nullptr;
  cuda::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  const auto owned_stream = own<cudaStreamDestroy>(stream);
  context.stream = stream;
  cuda::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "starting a capture");
  cuda::sample(batch, context);
  cudaGraph_t graph = nullptr;
  cuda::check(cudaStreamEndCapture(stream, &graph), "ending a capture");
  const auto owned_graph = own<cudaGraphDestroy>(graph);
  cudaGraphExec_t replay = nullptr;
  cuda::check(cudaGraphInstantiate(&replay, graph, 0), "instantiating a graph");
  const auto owned_replay = own<cudaGraphExecDestroy>(replay);

  RowParams row;
  row.filters.top_k = 50;
  for (row.position = 0; row.position < 20; ++row.position) {
    position.upload(&row.position);
    cuda::check(cudaGraphLaunch(replay, stream), "launching a graph");
    staging.finish();
    RowResult expected;
    reference::sample(view, {&row, 1}, {&expected, 1});
    EXPECT_EQ(tokens[0], expected.token);
  }
}

}  // namespace
}  // namespace tokendraw::testing
