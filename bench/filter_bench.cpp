// Times each filter and its draw beside libllama's samplers for the same job, on a model's rows,
// and prints Markdown.
#include <fmt/base.h>

#include <random>
#include <stdexcept>

#include "llama_chain.h"
#include "measure.h"
#include "model_rows.h"
#include "tokendraw/sequence.h"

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

// Words with Zipf's frequencies, and now and then a phrase copied from earlier.
std::vector<TokenId> wordy_text(std::size_t length, std::size_t vocab_size) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> exponent;
  std::vector<TokenId> text;
  while (text.size() < length) {
    text.push_back(static_cast<TokenId>(std::pow(vocab_size, exponent(random))) - 1);
    if (random() % 16 != 0) continue;
    std::size_t from = random() % text.size();
    for (std::size_t count = random() % 12; count > 0; --count) text.push_back(text[from++]);
  }
  text.resize(length);
  return text;
}

// A step is the edits, a greedy draw, and taking in the text's next token. Greedy is the choice
// that costs libllama least. Each of our runs starts from a fork of the prompt's state, and pays
// for it.
void print_history(const char* name, const LogitsView& logits, const SamplingParams& params,
                   std::span<const TokenId> text) {
  const auto prompt = text.first(text.size() - logits.rows);
  const auto output = text.last(logits.rows);
  SequenceState start(params, prompt, {.size = logits.vocab_size});
  Sampler sampler;
  const auto ours = [&] {
    SequenceState state = start.fork();
    for (const TokenId token : output) {
      RowParams row = state.next_row();
      row.logits_row = state.length();
      RowResult result;
      sampler.sample(logits, {&row, 1}, {&result, 1});
      if (result.status != RowStatus::ok) throw std::runtime_error("a row failed");
      state.accept(token);
    }
  };
  LlamaChain chain(start.next_row(), llama_penalties(params, logits.vocab_size, prompt.size()));
  for (const TokenId token : prompt) chain.accept(token);
  print_line(name, logits, ours, [&] {
    for (std::size_t row = 0; row < logits.rows; ++row) {
      chain.sample_row(logits, row);
      chain.accept(output[row]);
    }
  });
}

void history_filters(const LogitsView& logits) {
  const std::vector<TokenId> text = wordy_text(32768, logits.vocab_size);
  const auto short_text = std::span(text).first(2048);
  SamplingParams penalties{
      .repetition_penalty = 1.1, .frequency_penalty = 0.1, .repeat_last_n = 64};
  print_history("penalties, last 64 tokens", logits, penalties, text);
  penalties.repeat_last_n = 4096;
  print_history("penalties, last 4,096 tokens", logits, penalties, text);
  const SamplingParams dry{.dry_multiplier = 0.8};
  print_history("DRY, 2,048 tokens", logits, dry, short_text);
  print_history("DRY, 32,768 tokens", logits, dry, text);
  print_history("DRY, one token 32,768 times", logits, dry, std::vector<TokenId>(32768, 7));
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
  history_filters(rows.view());
}
