#include "llama/passes.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

namespace tokendraw::llama {
namespace {

using testing::ElementsAre;

// Also checks that each token is in one pass, in order.
std::vector<std::size_t> pass_sizes(const std::vector<TokenSpan>& spans) {
  std::vector<std::size_t> sizes;
  Pass all;
  for (const Pass& pass : split_into_passes(spans)) {
    EXPECT_TRUE(std::ranges::is_sorted(pass));
    sizes.push_back(pass.size());
    all.insert(all.end(), pass.begin(), pass.end());
  }
  Pass places(all.size());
  std::iota(places.begin(), places.end(), 0);
  EXPECT_TRUE(std::ranges::is_permutation(all, places));
  return sizes;
}

TEST(Passes, StreamsWithLongContextsStayOutOfAPromptsTiles) {
  std::vector<TokenSpan> spans(12, {.tokens = 1, .context = 600});
  spans.insert(spans.begin() + 5, {.tokens = 500, .context = 500});
  EXPECT_THAT(pass_sizes(spans), ElementsAre(12, 500));
}

TEST(Passes, ManyStreamsGoInPassesThatAreTooSmallForTiles) {
  EXPECT_THAT(pass_sizes({63, {.tokens = 1, .context = 600}}), ElementsAre(63));
  EXPECT_THAT(pass_sizes({32, {.tokens = 4, .context = 600}}), ElementsAre(42, 43, 43));
}

TEST(Passes, OnePassServesWhereTilesAddLittle) {
  EXPECT_THAT(pass_sizes({{.tokens = 1, .context = 40}, {.tokens = 500, .context = 500}}),
              ElementsAre(501));
  EXPECT_THAT(pass_sizes({128, {.tokens = 1, .context = 2000, .shared = 1990}}), ElementsAre(128));
}

TEST(Passes, AreFilledToATileWhereAttentionOutweighsThePadding) {
  const auto padding = [](const std::vector<TokenSpan>& spans, std::size_t weights = 12'000) {
    return padding_for(spans, weights);
  };
  EXPECT_EQ(padding({{.tokens = 40, .context = 1000}}), 24);
  EXPECT_EQ(padding({{.tokens = 40, .context = 1000}}, 60'000), 0);
  EXPECT_EQ(padding({{.tokens = 40, .context = 40}}), 0);
  EXPECT_EQ(padding({{.tokens = 8, .context = 30'000}}), 0);
  EXPECT_EQ(padding({{.tokens = 70, .context = 1000}}), 0);

  std::vector<TokenSpan> streams(40, {.tokens = 1, .context = 2000});
  EXPECT_EQ(padding(streams), 0);
  for (TokenSpan& span : std::span(streams).subspan(1)) span.shared = 1990;
  EXPECT_EQ(padding(streams), 24);
}

TEST(Passes, AMicroBatchIsShortAndBesideRecurrentLayersEven) {
  std::vector<BatchToken> batch;
  for (const SequenceId sequence : {5, 1, 1, 1, 1, 7, 2, 2})
    batch.push_back({.sequence = sequence});
  const std::vector<Pass> whole{{0, 1, 2, 3, 4, 5, 6, 7}};
  EXPECT_EQ(split_into_micro_batches(batch, whole, 8, false), whole);
  EXPECT_EQ(split_into_micro_batches(batch, whole, 3, false),
            (std::vector<Pass>{{0, 1, 2}, {3, 4, 5}, {6, 7}}));
  EXPECT_EQ(split_into_micro_batches(batch, whole, 3, true),
            (std::vector<Pass>{{0, 5}, {1, 2, 3}, {4}, {6, 7}}));
}

}  // namespace
}  // namespace tokendraw::llama
