#include "support/scripted_model.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <utility>

namespace tokendraw::test {
namespace {

// The engine would turn an exception into a failed request, which a test might expect.
void require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "ScriptedModel: broken contract: %s\n", rule);
  std::abort();
}

constexpr std::size_t kLost = SIZE_MAX;

struct ParkedToken {
  std::size_t position;
  std::int64_t token;
  std::uint64_t hash;
};
static_assert(sizeof(ParkedToken) == ScriptedModel::kParkedTokenBytes);

std::uint64_t mix(std::uint64_t x) {
  x = (x + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 29)) * 0x94d049bb133111eb;
  return x ^ (x >> 32);
}

std::string checkpoint_of(std::uint64_t hash) {
  std::string state = std::to_string(hash);
  state.resize(ScriptedModel::kCheckpointBytes);
  return state;
}

void say(const std::vector<TokenId>& tokens, std::size_t place, std::span<float> row) {
  std::ranges::fill(row, 0.0F);
  row[tokens[std::min(place, tokens.size() - 1)]] = 30;
}

}  // namespace

NextLogits constant_logits(std::vector<float> row) {
  return [row = std::move(row)](const Context&, std::span<float> out) {
    require(row.size() == out.size(), "a constant row has vocab_size logits");
    std::ranges::copy(row, out.begin());
  };
}

NextLogits hashed_logits(float spread, std::uint64_t salt) {
  return [=](const Context& context, std::span<float> row) {
    const std::uint64_t base = mix(context.hash ^ salt);
    for (std::size_t id = 0; id < row.size(); ++id) {
      row[id] = spread * 0x1p-24F * static_cast<float>(mix(base + id) >> 40);
    }
  };
}

NextLogits script(std::vector<TokenId> tokens, std::size_t prompt_length) {
  return [tokens = std::move(tokens), prompt_length](const Context& context, std::span<float> row) {
    say(tokens, std::max(context.tokens.size(), prompt_length) - prompt_length, row);
  };
}

NextLogits script_after(TokenId marker, std::vector<TokenId> tokens) {
  return [tokens = std::move(tokens), marker](const Context& context, std::span<float> row) {
    const auto last = context.tokens.rbegin();
    say(tokens, std::find(last, context.tokens.rend(), marker) - last, row);
  };
}

ModelLimits roomy_limits(std::size_t vocab_size) {
  return {.vocab_size = vocab_size,
          .max_seq_len = 8192,
          .cache_tokens = 1 << 20,
          .max_sequences = 256,
          .max_batch_tokens = 512};
}

ModelLimits forgetting(Forgets kind, ModelLimits limits) {
  limits.has_checkpoints = kind == Forgets::window || kind == Forgets::recurrent;
  limits.is_recurrent = kind == Forgets::recurrent || kind == Forgets::bare;
  return limits;
}

ScriptedModel::ScriptedModel(ModelLimits limits, NextLogits next_logits)
    : limits_(limits), next_logits_(std::move(next_logits)), sequences_(limits.max_sequences) {}

ScriptedModel::Cached& ScriptedModel::cached(SequenceId sequence) {
  require(sequence >= 0 && std::cmp_less(sequence, sequences_.size()), "a sequence id is in range");
  return sequences_[sequence];
}

void ScriptedModel::append(const BatchToken& token) {
  Cached& sequence = cached(token.sequence);
  require(token.token >= 0 && std::cmp_less(token.token, limits_.vocab_size),
          "a token is in the vocabulary");
  require(std::cmp_equal(token.position, sequence.tokens.size()), "a token follows those cached");
  require(sequence.tokens.size() < limits_.max_seq_len, "a sequence is within max_seq_len");
  if (free_cells_.empty()) {
    free_cells_.push_back(cell_users_.size());
    cell_users_.push_back(0);
  }
  sequence.cells.push_back(free_cells_.back());
  free_cells_.pop_back();
  cell_users_[sequence.cells.back()] = 1;
  sequence.hashes.push_back(mix((token.position > 0 ? sequence.hashes.back() : 0) ^ token.token));
  sequence.tokens.push_back(token.token);
  ++counts_.cells_held;
}

void ScriptedModel::cut(Cached& sequence, std::size_t length) {
  for (const std::size_t cell : std::span(sequence.cells).subspan(length)) {
    if (--cell_users_[cell] > 0) continue;
    free_cells_.push_back(cell);
    --counts_.cells_held;
  }
  sequence.tokens.resize(length);
  sequence.hashes.resize(length);
  sequence.cells.resize(length);
  if (!sequence.can_go_on()) sequence.least = length > 0 ? kLost : 0;
}

// Whatever takes cells may take those that have left any sequence's window.
void ScriptedModel::slide_windows() {
  for (Cached& sequence : sequences_) {
    const std::size_t length = sequence.tokens.size();
    if (forgets() && length > kWindow)
      sequence.least = std::max(sequence.least, length - length % 4);
  }
}

std::optional<LogitsView> ScriptedModel::read(std::span<const BatchToken> batch) {
  require(!batch.empty() && batch.size() <= limits_.max_batch_tokens,
          "a batch has 1 to max_batch_tokens tokens");
  if (counts_.cells_held + batch.size() > limits_.cache_tokens) {
    ++counts_.refusals;
    return std::nullopt;
  }
  const std::size_t vocab_size = limits_.vocab_size;
  const std::size_t rows = std::ranges::count_if(batch, &BatchToken::wants_logits);
  // A row past the last is poisoned, so reading one that was not asked for shows.
  logits_.resize((rows + 1) * vocab_size);
  logits_[rows * vocab_size] = std::numeric_limits<float>::quiet_NaN();

  slide_windows();
  std::size_t appended = 0;
  try {
    float* row = logits_.data();
    for (const BatchToken& token : batch) {
      require(cached(token.sequence).can_go_on(), "a sequence runs from where it can resume");
      append(token);
      ++appended;
      if (limits_.is_recurrent) cached(token.sequence).least = token.position + 1;
      if (!token.wants_logits) continue;
      const Cached& sequence = cached(token.sequence);
      next_logits_({sequence.tokens, sequence.hashes.back()}, {row, vocab_size});
      row += vocab_size;
    }
  } catch (...) {
    while (appended-- > 0) cut(cached(batch[appended].sequence), batch[appended].position);
    throw;
  }
  ++counts_.forwards;
  counts_.tokens_read += batch.size();
  counts_.most_rows = std::max(counts_.most_rows, rows);
  return LogitsView{.data = logits_.data(), .rows = rows, .vocab_size = vocab_size};
}

std::optional<LogitsView> ScriptedModel::forward(std::span<const BatchToken> batch) {
  std::unique_lock lock(mutex_);
  if (paused_) {
    blocked_ = true;
    changed_.notify_all();
    changed_.wait(lock, [&] { return !paused_ || passes_allowed_ > 0; });
    blocked_ = false;
    if (passes_allowed_ > 0) --passes_allowed_;
    changed_.notify_all();  // step() wakes when this pass lets go of the lock.
  }
  return read(batch);
}

void ScriptedModel::share(SequenceId from, SequenceId to, std::size_t length) {
  const std::scoped_lock lock(mutex_);
  copy_start(from, to, length);
}

void ScriptedModel::copy_start(SequenceId from, SequenceId to, std::size_t length) {
  const Cached& source = cached(from);
  Cached& target = cached(to);
  require(from != to && target.tokens.empty(), "share() fills an empty sequence");
  require(length <= source.tokens.size(), "share() takes tokens that are cached");
  target.tokens.assign(source.tokens.begin(), source.tokens.begin() + length);
  target.hashes.assign(source.hashes.begin(), source.hashes.begin() + length);
  target.cells.assign(source.cells.begin(), source.cells.begin() + length);
  for (const std::size_t cell : target.cells) ++cell_users_[cell];
  if (length > 0) target.least = length >= source.least ? source.least : kLost;
}

void ScriptedModel::truncate(SequenceId sequence, std::size_t length) {
  const std::scoped_lock lock(mutex_);
  require(length <= cached(sequence).tokens.size(), "truncate() keeps tokens that are cached");
  cut(cached(sequence), length);
}

std::size_t ScriptedModel::resumable(SequenceId sequence, std::size_t length) {
  const std::scoped_lock lock(mutex_);
  require(length <= cached(sequence).tokens.size(), "resumable() is asked of cached tokens");
  return length >= cached(sequence).least ? length : 0;
}

std::string ScriptedModel::checkpoint(SequenceId sequence) {
  const std::scoped_lock lock(mutex_);
  const Cached& source = cached(sequence);
  require(limits_.has_checkpoints, "checkpoint() is for a model that has them");
  require(!source.tokens.empty() && source.can_go_on(), "checkpoint() takes one that can go on");
  ++counts_.checkpoints;
  return checkpoint_of(source.hashes.back());
}

void ScriptedModel::resume(SequenceId sequence, std::string_view checkpoint) {
  const std::scoped_lock lock(mutex_);
  Cached& target = cached(sequence);
  require(!target.tokens.empty() && checkpoint == checkpoint_of(target.hashes.back()),
          "a checkpoint is of the sequence's tokens");
  slide_windows();
  target.least = kLost;
  if (fails_to_resume) throw std::runtime_error("this checkpoint does not load");
  target.least = target.tokens.size();
  ++counts_.resumes;
}

std::string ScriptedModel::park(SequenceId sequence, std::size_t begin, std::size_t end,
                                SequenceId spare) {
  const std::scoped_lock lock(mutex_);
  const Cached& source = cached(sequence);
  require(cached(spare).tokens.empty(), "park() has an empty spare");
  require(begin < end && end <= source.tokens.size(), "park() takes tokens that are cached");
  slide_windows();
  std::vector<ParkedToken> state;
  for (std::size_t i = begin; i < end; ++i)
    state.push_back({i, source.tokens[i], source.hashes[i]});
  return {reinterpret_cast<const char*>(state.data()), state.size() * sizeof(ParkedToken)};
}

void ScriptedModel::unpark(SequenceId sequence, std::string_view bytes, std::size_t length,
                           SequenceId spare) {
  if (fails_to_unpark) throw std::runtime_error("this state does not load");
  const std::scoped_lock lock(mutex_);
  std::vector<ParkedToken> state(bytes.size() / sizeof(ParkedToken));
  std::memcpy(state.data(), bytes.data(), bytes.size());
  const Cached& target = cached(sequence);
  require(spare != sequence && cached(spare).tokens.empty(), "unpark() has an empty spare");
  require(counts_.cells_held + state.size() <= limits_.cache_tokens, "a whole state has room");
  for (const auto& [position, token, hash] : state) {
    if (position < target.tokens.size() || position >= length) continue;
    append({static_cast<TokenId>(token), static_cast<std::int32_t>(position), sequence});
    require(target.hashes.back() == hash, "parked tokens come back after those that they followed");
  }
  require(target.tokens.size() == length, "a parked state holds the tokens asked for");
  if (forgets()) cached(sequence).least = kLost;
}

std::string ScriptedModel::save(SequenceId sequence) {
  const std::scoped_lock lock(mutex_);
  const std::vector<TokenId>& tokens = cached(sequence).tokens;
  require(!tokens.empty(), "save() takes a sequence that is not empty");
  require(cached(sequence).can_go_on(), "save() takes a sequence that can go on");
  std::string state(format.bytes(tokens.size()), '\xAA');
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    std::memcpy(&state[format.bytes(i)], &tokens[i], sizeof(TokenId));
  }
  return state;
}

void ScriptedModel::restore(SequenceId to, std::string_view state, std::size_t length,
                            SequenceId from, std::size_t shared) {
  const std::scoped_lock lock(mutex_);
  require(cached(to).tokens.empty(), "restore() fills an empty sequence");
  require(state.size() == format.bytes(length), "a state has its format's size");
  require(counts_.cells_held + length <= limits_.cache_tokens, "a whole state has room");
  std::vector<TokenId> tokens(length);
  for (std::size_t i = 0; i < length; ++i) {
    std::memcpy(&tokens[i], &state[format.bytes(i)], sizeof(TokenId));
    if (tokens[i] == unrestorable) throw std::runtime_error("this state does not load");
  }
  if (shared > 0) copy_start(from, to, shared);
  require(std::ranges::equal(cached(to).tokens, std::span(tokens).first(shared)),
          "shared tokens are the state's");
  for (std::size_t i = shared; i < length; ++i) {
    append({.token = tokens[i], .position = static_cast<std::int32_t>(i), .sequence = to});
  }
  if (forgets()) cached(to).least = length;
}

ModelCounts ScriptedModel::counts() const {
  const std::scoped_lock lock(mutex_);
  ModelCounts counts = counts_;
  for (const Cached& sequence : sequences_) counts.sequences_held += !sequence.tokens.empty();
  return counts;
}

void ScriptedModel::pause() {
  const std::scoped_lock lock(mutex_);
  paused_ = true;
}

void ScriptedModel::resume() {
  const std::scoped_lock lock(mutex_);
  paused_ = false;
  changed_.notify_all();
}

void ScriptedModel::wait_until_blocked() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return blocked_ && passes_allowed_ == 0; });
}

void ScriptedModel::step(std::size_t passes) {
  std::unique_lock lock(mutex_);
  passes_allowed_ += passes;
  changed_.notify_all();
  changed_.wait(lock, [&] { return passes_allowed_ == 0; });
}

}  // namespace tokendraw::test
