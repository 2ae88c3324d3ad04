// Times one read of the rows, our kernel and libllama's sampler chain, and prints Markdown.
#include <fmt/base.h>
#include <hwy/base.h>
#include <hwy/targets.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>
#include <random>
#include <set>
#include <stdexcept>
#include <thread>

#include "kernels/row_math.h"
#include "llama_chain.h"
#include "measure.h"
#include "model_rows.h"
#include "tokendraw/draft.h"

namespace tokendraw::bench {
namespace {

constexpr std::size_t kVocab = 128256;
constexpr std::size_t kBatch = 32;

// A draw's cost depends on its noise, so every timed run makes the same 256 draws.
constexpr std::size_t kDrawsPerRun = 256;

struct Setting {
  const char* name;
  RowParams params;
};

const std::vector<Setting> kStrategies{
    {"greedy", {.filters = {.temperature = 0}}},
    {"top-k 50, top-p 0.9", {.filters = {.temperature = 0.8, .top_k = 50, .top_p = 0.9}}},
    {"min-p 0.05", {.filters = {.temperature = 0.8, .min_p = 0.05}}},
    {"temperature", {.filters = {.temperature = 0.8}}},
    {"top-p 0.9", {.filters = {.temperature = 0.8, .top_p = 0.9}}}};

constexpr std::pair<const char*, float> kShapes[] = {{"peaked", kPeaked}, {"flat", kFlat}};

// Microseconds for each row.
struct Timing {
  double read, ours;

  double reads() const { return ours / read; }
};

std::function<void()> reading(const LogitsView& logits) {
  return [logits] {
    for (std::size_t call = 0; call < kDrawsPerRun / logits.rows; ++call) read_once(logits);
  };
}

std::function<void()> drawing(const LogitsView& logits, std::vector<RowParams> rows,
                              std::size_t threads = 1) {
  for (std::size_t row = 0; row < rows.size(); ++row) rows[row].seed = row;
  return [logits, rows, sampler = std::make_shared<Sampler>(threads),
          results = std::vector<RowResult>(rows.size())]() mutable {
    for (std::uint32_t call = 0; call < kDrawsPerRun / rows.size(); ++call) {
      for (RowParams& row : rows) row.position = call;
      sampler->sample(logits, rows, results);
      if (results.back().status != RowStatus::ok) throw std::runtime_error("a row failed");
    }
  };
}

std::function<void()> drawing(const LogitsView& logits, const RowParams& params,
                              std::size_t threads = 1) {
  return drawing(logits, std::vector(logits.rows, params), threads);
}

Timing time_rows(const LogitsView& logits, const RowParams& params) {
  const std::vector<double> seconds = least_seconds({reading(logits), drawing(logits, params)});
  return {seconds[0] * 1e6 / kDrawsPerRun, seconds[1] * 1e6 / kDrawsPerRun};
}

double time_llama(const LogitsView& logits, const RowParams& params) {
  LlamaChain chain(params);
  const int runs = logits.rows > kBatch ? 1 : 5;
  return least_seconds({[&] { chain.sample(logits); }}, runs)[0] * 1e6 / logits.rows;
}

// The end of a table's first line, and its second line for these columns and one before them.
std::string column_names(const std::vector<Setting>& settings) {
  std::string names, rule = "\n|---|";
  for (const Setting& setting : settings) {
    names += std::string(" ") + setting.name + " |";
    rule += "--:|";
  }
  return names + rule;
}

void print_strategy_header() {
  fmt::println("Microseconds per row; our time in reads; how many times faster than llama.cpp.\n");
  fmt::println("| rows | vocabulary | batch | one read |{}--:|--:|--:|", column_names(kStrategies));
}

void print_strategies(const char* kind, const LogitsView& logits) {
  std::vector<Timing> timings;
  timings.reserve(kStrategies.size());
  for (const Setting& setting : kStrategies) timings.push_back(time_rows(logits, setting.params));
  fmt::print("| {} | {} | {} | {:.1f} |", kind, logits.vocab_size, logits.rows,
             std::ranges::min(timings, {}, &Timing::read).read);
  for (std::size_t i = 0; i < timings.size(); ++i) {
    fmt::print(" {:.1f}; {:.2f}; {:.0f}× |", timings[i].ours, timings[i].reads(),
               time_llama(logits, kStrategies[i].params) / timings[i].ours);
  }
  fmt::println("");
}

void strategies(const std::vector<std::size_t>& vocabs, const std::vector<std::size_t>& batches) {
  print_strategy_header();
  for (const std::size_t vocab : vocabs) {
    for (const auto& [kind, top] : kShapes) {
      const Rows rows = synthetic_rows(batches.back(), vocab, top);
      for (const std::size_t batch : batches) print_strategies(kind, rows.view(batch));
    }
  }
}

void real_model() {
  const Rows rows = model_rows(256);
  print_strategy_header();
  for (const std::size_t batch : {1, 32, 256}) print_strategies("SmolLM2", rows.view(batch));
}

void hard_inputs() {
  std::vector<Setting> settings = kStrategies;
  settings.push_back({"k = 50,000", {.filters = {.temperature = 0.8, .top_k = 50000}}});
  settings.push_back(
      {"k = 50,000, p = 0.9", {.filters = {.temperature = 0.8, .top_k = 50000, .top_p = 0.9}}});
  settings.push_back({"p = 0.9999", {.filters = {.temperature = 0.8, .top_p = 0.9999}}});
  settings.push_back({"p = 0.01", {.filters = {.temperature = 0.8, .top_p = 0.01}}});
  fmt::println("Reads.\n\n| rows |{}", column_names(settings));

  Rows rows = synthetic_rows(kBatch, kVocab, kFlat);
  const auto print_line = [&](const char* input, const RowEdits& edits = {}) {
    fmt::print("| {} |", input);
    for (Setting& setting : settings) {
      setting.params.edits = edits;
      fmt::print(" {:.1f} |", time_rows(rows.view(), setting.params).reads());
    }
    fmt::println("");
  };
  print_line("flat");

  std::mt19937 random(1);
  std::vector<std::uint32_t> mask(mask_words(kVocab));
  for (std::size_t id = 0; id < kVocab; ++id)
    mask[id / 32] |= (random() % 100 == 0 ? 1u : 0u) << id % 32;
  print_line("99% masked", {.mask = mask});

  for (std::size_t row = 0; row < kBatch; ++row) std::sort(rows.row(row), rows.row(row + 1));
  print_line("sorted");
  std::generate(rows.row(0), rows.row(kBatch),
                [&] { return std::generate_canonical<float, 24>(random); });
  print_line("uniform noise");
  std::fill(rows.row(0), rows.row(kBatch), 1.0f);
  print_line("all equal");
}

// Half of the 200 leading tokens are among those seen, since text repeats its likely tokens.
SequenceState penalized_sequence(std::span<const float> row, std::size_t seen,
                                 std::mt19937& random) {
  std::vector<TokenId> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + 200, std::greater{},
                            [&](TokenId id) { return row[id]; });
  std::set<TokenId> tokens;
  for (int rank = 0; rank < 200; rank += 2) tokens.insert(order[rank]);
  while (tokens.size() < seen) tokens.insert(static_cast<TokenId>(random() % row.size()));
  return {{.repetition_penalty = 1.1, .presence_penalty = 0.3},
          std::vector(tokens.begin(), tokens.end()),
          {.size = row.size()}};
}

// Beside rows that have the penalties written in, so that both sides make the same draws.
void penalties() {
  fmt::println("Reads that penalties on 500 tokens add.\n\n| rows |{}", column_names(kStrategies));
  for (const auto& [kind, top] : kShapes) {
    Rows rows = synthetic_rows(kBatch, kVocab, top);
    Rows written_in = synthetic_rows(kBatch, kVocab, top);
    std::mt19937 random(1);
    std::vector<SequenceState> states;
    for (std::size_t row = 0; row < kBatch; ++row) {
      const RowParams next =
          states.emplace_back(penalized_sequence({rows.row(row), kVocab}, 500, random)).next_row();
      const auto& [mask, repetition, offsets] = next.edits.penalties;
      for (std::size_t id = 0, count = 0; count < offsets.size(); ++id) {
        if (!kernels::is_allowed(mask.data(), id)) continue;
        float& logit = written_in.row(row)[id];
        logit = kernels::apply_penalty(repetition, offsets[count++], logit);
      }
    }
    fmt::print("| {} |", kind);
    for (const Setting& setting : kStrategies) {
      std::vector<RowParams> edited(kBatch, setting.params);
      for (std::size_t row = 0; row < kBatch; ++row)
        edited[row].edits = states[row].next_row().edits;
      const std::vector<double> seconds =
          least_seconds({drawing(rows.view(), edited), reading(written_in.view()),
                         drawing(written_in.view(), setting.params), reading(rows.view())},
                        45);
      fmt::print(" {:.2f} |", (seconds[0] - seconds[2]) / std::min(seconds[1], seconds[3]));
    }
    fmt::println("");
  }
}

// The same rows in a type of 16 bits, which `halves` holds.
LogitsView narrowed(LogitsView logits, DType dtype, std::vector<std::uint16_t>& halves) {
  if (dtype == DType::float32) return logits;
  const std::span floats(static_cast<const float*>(logits.data), logits.rows * logits.vocab_size);
  halves.resize(floats.size());
  std::ranges::transform(floats, halves.begin(), [&](float logit) {
    return dtype == DType::float16 ? std::bit_cast<std::uint16_t>(hwy::F16FromF32(logit))
                                   : std::bit_cast<std::uint16_t>(hwy::BF16FromF32(logit));
  });
  return {
      .data = halves.data(), .rows = logits.rows, .vocab_size = logits.vocab_size, .dtype = dtype};
}

// Each row checks a draft from its own distribution, which stands, so no row is spared.
std::function<void()> verifying(const LogitsView& logits,
                                const std::vector<RowParams>& with_probs) {
  auto sampler = std::make_shared<Sampler>();
  std::vector<RowResult> drafts(logits.rows);
  sampler->sample(logits, with_probs, drafts);
  return [=] {
    for (std::uint32_t draw = 0; draw < kDrawsPerRun; ++draw) {
      const std::size_t row = draw % logits.rows;
      const RowParams params{
          .filters = with_probs[row].filters, .position = draw, .logits_row = row};
      verify_draft_token(*sampler, logits, params, drafts[row].token, with_probs[row].probs);
    }
  };
}

// `floats` is what a read reads, whatever the type of `logits`.
void print_calls(const std::string& title, const LogitsView& floats, const LogitsView& logits) {
  const RowParams plain{.filters = {.top_p = 0.95}};
  const auto with_top_k = [&](std::int64_t k) {
    return RowParams{.filters = {.top_k = k, .top_p = 0.95}};
  };
  std::vector<TokenLogprob> top(20);
  const auto with_logprobs = [&](LogprobsMode mode, std::span<TokenLogprob> entries) {
    return RowParams{.filters = plain.filters, .logprobs = mode, .top_logprobs = entries};
  };
  Rows probs(logits.rows, logits.vocab_size);
  std::vector<RowParams> with_probs(logits.rows, plain), penalized(logits.rows, plain);
  std::vector<SequenceState> states;
  std::mt19937 random(1);
  for (std::size_t row = 0; row < logits.rows; ++row) {
    with_probs[row].probs = {probs.row(row), logits.vocab_size};
    const std::span values(static_cast<const float*>(floats.row(row)), floats.vocab_size);
    penalized[row].edits =
        states.emplace_back(penalized_sequence(values, 4000, random)).next_row().edits;
  }
  fmt::print("| {} | {} |", title, logits.rows);
  for (const std::function<void()>& job :
       {drawing(logits, plain), drawing(logits, with_top_k(50)), drawing(logits, with_top_k(1000)),
        drawing(logits, with_logprobs(LogprobsMode::raw, {})),
        drawing(logits, with_logprobs(LogprobsMode::raw, top)),
        drawing(logits, with_logprobs(LogprobsMode::processed, top)), drawing(logits, with_probs),
        verifying(logits, with_probs), drawing(logits, penalized)}) {
    const std::vector<double> seconds = least_seconds({reading(floats), job}, 7);
    fmt::print(" {:.2f} |", seconds[1] / seconds[0]);
  }
  fmt::println("");
}

// The calls of calls_bench.py, without Python.
void calls() {
  fmt::println(
      "Reads of the rows in float32, at temperature 1 and top-p 0.95.\n\n| rows | batch |{}--:|",
      column_names({{"a plain draw"},
                    {"top-k 50"},
                    {"top-k 1,000"},
                    {"raw logprob"},
                    {"with the top 20"},
                    {"processed, top 20"},
                    {"probs"},
                    {"a draft with probs"},
                    {"penalties on 4,000"}}));
  const std::pair<const char*, Rows> sources[] = {{"SmolLM2", model_rows(256)},
                                                  {"peaked", synthetic_rows(256, kVocab, kPeaked)}};
  std::vector<std::uint16_t> halves;
  for (const auto& [kind, rows] : sources) {
    for (const auto& [type, dtype] : {std::pair{"float32", DType::float32},
                                      {"float16", DType::float16},
                                      {"bfloat16", DType::bfloat16}}) {
      for (const std::size_t batch : {1, 64, 256}) {
        print_calls(std::string(kind) + ", " + type, rows.view(batch),
                    narrowed(rows.view(batch), dtype, halves));
      }
    }
  }
}

// What two threads gain on a bare read: the memory's limit.
double read_speedup(const LogitsView& logits) {
  constexpr int kPasses = 16;
  const auto read = [&](std::size_t first, std::size_t rows) {
    for (int pass = 0; pass < kPasses; ++pass)
      read_once({logits.row(first), rows, logits.vocab_size});
  };
  const std::size_t half = logits.rows / 2;
  const auto in_halves = [&] {
    const std::jthread other(read, half, half);
    read(0, half);
  };
  const std::vector<double> seconds = least_seconds({[&] { read(0, logits.rows); }, in_halves});
  return seconds[0] / seconds[1];
}

void two_threads() {
  const Rows rows = synthetic_rows(256, kVocab, kPeaked);
  fmt::println("Speed on two threads over one.\n\n| batch | one read |{}--:|",
               column_names(kStrategies));
  for (const std::size_t batch : {32, 256}) {
    const LogitsView logits = rows.view(batch);
    fmt::print("| {} | {:.2f}× |", batch, read_speedup(logits));
    for (const Setting& setting : kStrategies) {
      const std::vector<double> seconds =
          least_seconds({drawing(logits, setting.params), drawing(logits, setting.params, 2)}, 45);
      fmt::print(" {:.2f}× |", seconds[0] / seconds[1]);
    }
    fmt::println("");
  }
}

// The rows of `strategies` again, with the wider vectors turned off for both the read and the
// kernel.
void avx2() {
  hwy::DisableTargets(HWY_AVX2 - 1);
  fmt::println("Target: {}\n", Sampler::target());
  strategies({kVocab}, {kBatch});
  hwy::DisableTargets(0);
}

}  // namespace
}  // namespace tokendraw::bench

int main(int argc, char** argv) {
  using namespace tokendraw::bench;
  const std::vector<std::pair<std::string_view, std::function<void()>>> parts{
      {"strategies", [] { strategies({kVocab}, {kBatch}); }},
      {"sizes", [] { strategies({32000, kVocab, 262144}, {1, 32, 256}); }},
      {"model", real_model},
      {"hard", hard_inputs},
      {"penalties", penalties},
      {"calls", calls},
      {"threads", two_threads},
      {"avx2", avx2}};
  const std::set<std::string_view> chosen(argv + 1, argv + argc);
  for (const std::string_view name : chosen) {
    if (std::ranges::any_of(parts, [&](const auto& part) { return part.first == name; })) continue;
    fmt::println(
        stderr,
        "No part '{}': choose from strategies, sizes, model, hard, penalties, calls, threads, avx2",
        name);
    return 2;
  }
  fmt::println("Target: {}", tokendraw::Sampler::target());
  for (const auto& [name, run] : parts) {
    if (!chosen.empty() && !chosen.contains(name)) continue;
    fmt::println("\n## {}\n", name);
    run();
  }
}
