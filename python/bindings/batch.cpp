#include "batch.h"

#include <nanobind/stl/string_view.h>
#include <pthread.h>

#include <algorithm>
#include <cmath>

#include "decode/fresh_seed.h"
#include "decode/named_logprobs.h"
#include "decode/token_mask.h"
#include "gil.h"
#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

// Both change only under the GIL, or in a new process.
std::size_t thread_count = 1;
std::size_t fork_count = 0;

// What each calling thread keeps. A forked process lacks the workers, so it starts afresh.
struct ThreadState {
  std::size_t threads = thread_count;
  std::size_t forks = fork_count;
  Sampler sampler{threads};
};

struct DeleteUnlessForked {
  void operator()(const ThreadState* state) const {
    // After a fork, the destructor would wait for workers that are gone.
    if (state->forks == fork_count) delete state;
  }
};

std::shared_ptr<const Params::Prepared> prepare(const Params& params, std::size_t vocab_size) {
  if (params.prepared && params.prepared->state.vocab_size() == vocab_size) return params.prepared;
  check_needs(params.values, ParamNeeds::row,
              "a single draw cannot apply it; use BatchSampler, BeamSearch or LLM");
  SequenceState state(params.values, {}, {.size = vocab_size});
  const RowParams row = state.next_row();
  return params.prepared =
             std::make_shared<Params::Prepared>(Params::Prepared{std::move(state), row});
}

}  // namespace

Sampler& thread_sampler() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
  thread_local std::unique_ptr<ThreadState, DeleteUnlessForked> state;
  if (!state || state->threads != thread_count || state->forks != fork_count)
    state.reset(new ThreadState);
  return state->sampler;
}

void set_num_threads(nb::handle threads) {
  const auto count = read<std::int64_t>(threads, "threads");
  if (count < 1 || count > 512)
    throw InvalidRequest("threads", "must be from 1 to 512, got " + std::to_string(count));
  thread_count = count;
}

nb::object result_type(const char* name) {
  return nb::module_::import_("tokendraw._results").attr(name);
}

nb::object unless_failed(nb::object results, std::span<const RowResult> rows) {
  if (std::ranges::all_of(rows, [](const RowResult& row) { return row.status == RowStatus::ok; })) {
    return results;
  }
  nb::dict reasons;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].status != RowStatus::ok) reasons[nb::int_(i)] = to_string(rows[i].status);
  }
  const nb::object type = result_type("RowError");
  PyErr_SetObject(type.ptr(), type(reasons, results).ptr());
  throw nb::python_error();
}

RowParams& Batch::add(const RowParams& row, std::span<const std::uint32_t> mask) {
  RowParams& added = rows_.emplace_back(row);
  if (!mask.empty()) added.edits.mask = decode::join(row.edits.mask, mask, masks_.emplace_back());
  return added;
}

RowParams& Batch::add(const Params& params, std::size_t vocab_size,
                      std::span<const std::uint32_t> mask) {
  auto prepared = prepare(params, vocab_size);
  RowParams& added = add(prepared->row, mask);
  if (!params.values.seed) added.seed = decode::fresh_seed();
  if (prepared_.empty() || prepared_.back() != prepared) prepared_.push_back(std::move(prepared));
  return added;
}

void Batch::set_logprobs(const SamplingParams& params, const char* function_with_logprobs) {
  if (!wants_logprobs_) {
    if (!params.logprob_count()) return;
    throw InvalidRequest(params.logprobs ? "logprobs" : "logprob_token_ids",
                         std::string("only ") + function_with_logprobs + " returns them");
  }
  rows_.back().logprobs = params.logprobs_mode.value_or(LogprobsMode::raw);
  rows_.back().top_logprobs = top_.emplace_back(params.logprobs.value_or(0));
  if (params.logprob_token_ids)
    rows_.back().named_logprobs = top_.emplace_back(decode::named_logprobs_of(params));
}

void Batch::draw(const LogitsView& logits) {
  results_.resize(rows_.size());
  Sampler& sampler = thread_sampler();
  const ReleasedGil released;
  sampler.sample(logits, rows_, results_);
}

nb::object Batch::tokens_or_draws(const Array& like) const {
  return unless_failed(wants_logprobs_ ? draws(like) : token_ids(like), results_);
}

nb::object Batch::token_ids(const Array& like) const {
  Result<std::int64_t> ids(like.leading_shape());
  std::ranges::transform(results_, ids.span().begin(), &RowResult::token);
  return ids.release(like);
}

nb::object Batch::draws(const Array& like) const {
  std::size_t top_count = 0;
  for (const RowParams& row : rows_)
    top_count = std::max(top_count, row.top_logprobs.size() + row.named_logprobs.size());
  Shape shape = like.leading_shape();
  Result<float> logprobs(shape, -INFINITY);
  Result<std::int64_t> ranks(shape);
  shape.push_back(top_count);
  Result<std::int64_t> top_ids(shape, -1);
  Result<float> top_logprobs(shape, -INFINITY);
  std::vector<TokenLogprob> top;
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    const RowResult& result = results_[row];
    if (result.status != RowStatus::ok) continue;
    logprobs[row] = result.logprob;
    ranks[row] = result.rank;
    const auto likeliest = rows_[row].top_logprobs.first(result.top_count);
    top.assign(likeliest.begin(), likeliest.end());
    decode::append_named(top, rows_[row].named_logprobs);
    for (std::size_t i = 0; i < top.size(); ++i) {
      top_ids[row * top_count + i] = top[i].token;
      top_logprobs[row * top_count + i] = top[i].logprob;
    }
  }
  return result_type("Draws")(token_ids(like), logprobs.release(like), ranks.release(like),
                              top_ids.release(like), top_logprobs.release(like));
}

}  // namespace tokendraw::python
