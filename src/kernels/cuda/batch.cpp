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

Plan make_plan(const Input& input, bool always_edits, std::size_t blocks_per_row, Arena& arena) {
  require(input.rows <= kMaxRows, "a batch may have at most 2^24 rows");
  if (input.rows == 0) return {};
  require(input.logits.vocab_size > 0 && input.logits.vocab_size <= kMaxVocabSize,
          "vocab_size must be from 1 to 2^30");
  const std::size_t tiles = divide_up(input.logits.vocab_size, kTileSize);
  const std::size_t most = divide_up(kWantedBlocks, input.rows);
  const std::size_t tiles_per_block = blocks_per_row > 0
                                          ? divide_up(tiles, std::min(blocks_per_row, most))
                                          : divide_up(divide_up(tiles, most), kTeams) * kTeams;
  Plan plan;
  plan.tiles = tiles;
  plan.tiles_per_block = tiles_per_block;
  plan.blocks_per_row = divide_up(tiles, tiles_per_block);
  plan.blocks = plan.blocks_per_row * input.rows;
  // First and of one size, so that no call of another shape writes over their zeros.
  plan.arrivals = arena.take<std::uint32_t>(kWantedBlocks);
  plan.summaries = arena.take<float>(input.rows * 4 * tiles);
  const Edits& edits = input.edits;
  if (always_edits || edits.mask.data || edits.bias.data || edits.starts) {
    plan.edited = arena.take<float>(input.rows * tiles * kTileSize);
  }
  return plan;
}

SampleArgs make_args(const SampleBatch& batch, std::size_t blocks_per_row, Arena& arena) {
  return {batch, make_plan(batch.input, false, blocks_per_row, arena)};
}

CandidateArgs make_args(const CandidateBatch& batch, std::size_t blocks_per_row, Arena& arena) {
  return {batch, make_plan(batch.input, true, blocks_per_row, arena),
          arena.take<Shift>(batch.input.rows)};
}

struct DraftLaunches {
  SampleArgs draw;
  DraftArgs verify;
};

DraftLaunches make_args(const DraftBatch& batch, std::size_t blocks_per_row, Arena& arena) {
  const std::size_t rows = batch.input.rows;
  SampleArgs draw = make_args(SampleBatch{batch.input, batch.params}, blocks_per_row, arena);
  DraftArgs verify{batch, arena.take<TokenId>(rows), arena.take<RowStatus>(rows)};
  if (batch.draft_probs) {
    verify.probs = arena.take<float>(rows * batch.input.logits.vocab_size);
    verify.has_bad_probs = arena.take<bool>(rows);
  }
  draw.batch.tokens = verify.tokens;
  draw.batch.status = verify.status;
  draw.batch.probs = verify.probs;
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
