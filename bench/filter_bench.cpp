// Times each filter and its draw beside libllama's samplers for the same job, on a model's rows,
// and prints Markdown.
#include <fmt/base.h>

#include <stdexcept>

#include "llama_chain.h"
#include "measure.h"
#include "model_rows.h"

namespace tokendraw::bench {
namespace {

constexpr std::size_t kRows = 64;

// Each job draws one token from every row.
void print_line(const char* name, const LogitsView& logits, const std::function<void()>& ours,
                const std::function<void()>& theirs) {
  const std::vector<double> quick = least_seconds({[&] { read_once(logits); }, ours});
  const double slow = least_seconds({theirs}, 3)[0];
  const double to_microseconds = 1e6 / static_cast<double>(logits.rows);
  fmt::println("| {} | {:.1f} | {:.1f} | {:.0f} | {:.0f}× |", name, quick[1] * to_microseconds,
               quick[1] / quick[0], slow * to_microseconds, slow / quick[1]);
}

void print_filters(const char* name, const LogitsView& logits, const Filters& filters) {
  std::vector<RowParams> rows(logits.rows, {.filters = filters});
  for (std::size_t row = 0; row < rows.size(); ++row) rows[row].seed = row;
  std::vector<RowResult> results(rows.size());
  Sampler sampler;
  LlamaChain chain(rows.front());
  const auto ours = [&] {
    sampler.sample(logits, rows, results);
    if (results.back().status != RowStatus::ok) throw std::runtime_error("a row failed");
  };
  print_line(name, logits, ours, [&] { chain.sample(logits); });
}

// XTC always fires here, so that both sides do the same work whatever their coins show.
void kernel_filters(const LogitsView& logits) {
  print_filters("top-n-sigma 1", logits, {.top_n_sigma = 1});
  print_filters("top-n-sigma 2, temperature 1.5", logits, {.temperature = 1.5, .top_n_sigma = 2});
  print_filters("typical-p 0.2", logits, {.typical_p = 0.2});
  print_filters("typical-p 0.95", logits, {.typical_p = 0.95});
  print_filters("typical-p 0.95, temperature 2", logits, {.temperature = 2, .typical_p = 0.95});
  print_filters("top-k 40, typical-p 0.95", logits, {.top_k = 40, .typical_p = 0.95});
  print_filters("XTC", logits, {.xtc_probability = 1});
  print_filters("min-p 0.02, XTC", logits, {.min_p = 0.02, .xtc_probability = 1});
}

}  // namespace
}  // namespace tokendraw::bench

int main() {
  using namespace tokendraw::bench;
  const Rows rows = model_rows(kRows);
  fmt::println("Target: {}. {} rows of SmolLM2, on one thread.\n", tokendraw::Sampler::target(),
               kRows);
  fmt::println("| filter | µs a row | reads | libllama, µs a row | times faster |");
  fmt::println("|---|--:|--:|--:|--:|");
  kernel_filters(rows.view());
}
