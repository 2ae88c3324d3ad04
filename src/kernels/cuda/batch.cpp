// Checks a call, and lays out its workspace.

#include <algorithm>
#include <stdexcept>
#include <string>

#include "kernels/cuda/launch.h"

namespace tokendraw::cuda {
namespace {

static_assert(sizeof(RowStatus) == 4 && sizeof(TokenEdit) == 12 && sizeof(bool) == 1);

// A few waves of blocks on the largest cards, so that some rows are read while others are drawn.
constexpr std::size_t kWantedBlocks = 2048;
constexpr std::size_t kMaxSplitRows = kWantedBlocks / 2;
constexpr std::size_t kMaxRows = std::size_t{1} << 24;
constexpr std::size_t kMaxVocabSize = std::size_t{1} << 30;

void require(bool holds, const char* problem) {
  if (!holds) throw std::invalid_argument(std::string("cuda: ") + problem);
}

bool is_aligned(const void* pointer, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

std::size_t divide_up(std::size_t count, std::size_t step) { return (count + step - 1) / step; }

// Hands out the parts of a workspace. With too small a workspace, it only measures.
class Arena {
 public:
  explicit Arena(const Context& context) : context_(context) {}

  template <typename T>
  T* take(std::size_t count) {
    const std::size_t start = used_;
    used_ += divide_up(count * sizeof(T), 256) * 256;
    if (context_.workspace == nullptr || used_ > context_.workspace_bytes) return nullptr;
    return reinterpret_cast<T*>(static_cast<char*>(context_.workspace) + start);
  }

  std::size_t used() const { return used_; }

  void check_fit() const {
    require(context_.workspace && is_aligned(context_.workspace, 16),
            "the workspace is null, or not aligned to 16 bytes");
    if (used_ <= context_.workspace_bytes) return;
    throw std::invalid_argument("cuda: the workspace has " +
                                std::to_string(context_.workspace_bytes) + " bytes but needs " +
                                std::to_string(used_));
  }

 private:
  Context context_;
  std::size_t used_ = 0;
};

template <typename Batch>
Plan make_plan(const Batch& batch, bool has_raw_view, std::size_t blocks_per_row, Arena& arena) {
  const Input& input = batch.input;
  require(input.rows <= kMaxRows, "a batch may have at most 2^24 rows");
  if (input.rows == 0) return {};
  require(input.logits.vocab_size > 0 && input.logits.vocab_size <= kMaxVocabSize,
          "vocab_size must be from 1 to 2^30");
  const std::size_t tiles = divide_up(input.logits.vocab_size, kTileSize);
  const std::size_t most = input.rows > kMaxSplitRows ? 1 : divide_up(kWantedBlocks, input.rows);
  const std::size_t tiles_per_block = blocks_per_row > 0
                                          ? divide_up(tiles, std::min(blocks_per_row, most))
                                          : divide_up(divide_up(tiles, most), kTeams) * kTeams;
  Plan plan;
  plan.tiles = tiles;
  plan.tiles_per_block = tiles_per_block;
  plan.blocks_per_row = divide_up(tiles, tiles_per_block);
  plan.blocks = plan.blocks_per_row * input.rows;
  plan.views = has_raw_view ? 2 : 1;
  // Calls that overlap have outputs of their own, and the replays of a graph keep theirs.
  plan.tag = noise::bits(reinterpret_cast<std::uintptr_t>(batch.status), 0) >> 32;
  // First and of one size, so that calls of every shape find them at 0, which saves a step.
  plan.arrivals = arena.take<std::uint64_t>(kMaxSplitRows);
  plan.summaries = arena.take<float>(input.rows * plan.views * kSummarySize * tiles);
  if (input.edits.starts) {
    plan.patched = arena.take<std::uint32_t>(input.rows * tiles * kTileSize / 32);
    plan.patches = arena.take<float>(input.rows * tiles * kTileSize);
  }
  return plan;
}

SampleArgs make_args(const SampleBatch& batch, std::size_t blocks_per_row, Arena& arena) {
  // Whatever the mode, since a workspace's size may depend only on sizes and pointers.
  return {batch, make_plan(batch, batch.logprobs != nullptr, blocks_per_row, arena),
          batch.probs ? arena.take<Kept>(batch.input.rows) : nullptr};
}

CandidateArgs make_args(const CandidateBatch& batch, std::size_t blocks_per_row, Arena& arena) {
  return {batch, make_plan(batch, true, blocks_per_row, arena),
          arena.take<Shift>(batch.input.rows)};
}

struct DraftLaunches {
  SampleArgs draw;
  DraftArgs verify;
};

DraftLaunches make_args(const DraftBatch& batch, std::size_t blocks_per_row, Arena& arena) {
  const std::size_t rows = batch.input.rows;
  Plan plan = make_plan(batch, false, blocks_per_row, arena);
  plan.draft = batch.draft;
  plan.draft_length = batch.length;
  plan.by_sequence = batch.by_sequence;
  SampleArgs draw{{batch.input, batch.params}, plan};
  DraftArgs verify{batch, plan};
  verify.tokens = draw.batch.tokens = arena.take<TokenId>(rows);
  verify.status = draw.batch.status = arena.take<RowStatus>(rows);
  if (batch.draft_probs && batch.length > 0) {
    verify.kept = draw.kept = arena.take<Kept>(rows);
    verify.verdicts = arena.take<Verdict>(rows);
    verify.tile_sums = arena.take<double>(rows * 2 * plan.tiles);
  }
  return {draw, verify};
}

// Setting `logits` on an Input that already exists leaves `rows` at 0.
bool is_empty(const Input& input) {
  require(input.rows > 0 || input.logits.rows == 0, "input.rows is 0, but there are logits");
  return input.rows == 0;
}

template <typename Batch>
std::size_t measure(const Batch& batch) {
  Arena arena({});
  make_args(batch, 0, arena);
  return arena.used();
}

template <typename Batch>
auto checked_args(const Batch& batch, const Context& context) {
  Arena arena(context);
  const auto args = make_args(batch, context.blocks_per_row, arena);
  const LogitsView& logits = batch.input.logits;
  const Edits& edits = batch.input.edits;
  require(logits.data && is_aligned(logits.data, logits.dtype == DType::float32 ? 4 : 2),
          "logits are null, or not aligned to their type");
  require(!edits.mask.data || edits.mask.width >= mask_words(logits.vocab_size),
          "a mask needs a bit for each token");
  require(!edits.bias.data || edits.bias.width == logits.vocab_size,
          "a bias needs a number for each token");
  const PenaltyState& penalties = edits.penalties;
  require(!penalties.prompt.data || penalties.prompt.width >= mask_words(logits.vocab_size),
          "the penalties' prompt needs a bit for each token");
  require(!penalties.counts.data || penalties.counts.width == logits.vocab_size,
          "the penalties' counts need a number for each token");
  require(!batch.input.slots.index || batch.input.slots.count > 0, "slots need their count");
  require(edits.token_count == 0 || (edits.tokens && edits.starts),
          "token edits need both tokens and starts");
  require(batch.status, "status is null");
  arena.check_fit();
  return args;
}

}  // namespace

std::size_t workspace_bytes(const SampleBatch& batch) { return measure(batch); }
std::size_t workspace_bytes(const CandidateBatch& batch) { return measure(batch); }
std::size_t workspace_bytes(const DraftBatch& batch) { return measure(batch); }

void sample(const SampleBatch& batch, const Context& context) {
  if (is_empty(batch.input)) return;
  require(batch.tokens, "tokens is null");
  require(batch.logprobs || (!batch.ranks && batch.top_count == 0),
          "ranks and top_count need logprobs");
  require(batch.top_count <= kMaxVocabSize, "top_count may be at most 2^30");
  require(batch.top_count == 0 || (batch.top_tokens && batch.top_logprobs),
          "top_count needs top_tokens and top_logprobs");
  enqueue(checked_args(batch, context), context.stream);
}

void candidates(const CandidateBatch& batch, const Context& context) {
  if (is_empty(batch.input)) return;
  require(batch.count <= kMaxVocabSize, "count may be at most 2^30");
  require(batch.count == 0 || (batch.tokens && batch.scores && batch.logprobs),
          "candidates need tokens, scores and logprobs");
  enqueue(checked_args(batch, context), context.stream);
}

void verify_draft(const DraftBatch& batch, const Context& context) {
  if (is_empty(batch.input)) return;
  require(batch.length < batch.input.rows && batch.input.rows % (batch.length + 1) == 0,
          "each sequence needs one row more than its draft's length");
  require(batch.draft || batch.length == 0, "draft is null");
  require(batch.tokens && batch.accepted, "tokens or accepted is null");
  const DraftLaunches launches = checked_args(batch, context);
  enqueue(launches.draw, context.stream);
  enqueue(launches.verify, context.stream);
}

}  // namespace tokendraw::cuda
