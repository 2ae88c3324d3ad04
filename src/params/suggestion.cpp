#include "params/suggestion.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <set>
#include <vector>

#include "params/aliases.h"
#include "tokendraw/param_table.h"

namespace tokendraw {
namespace {

// No name of ours is this long. The name is the user's, so its length must not set the cost.
constexpr std::size_t kLongestName = 64;

// Other programs' words that nothing here accepts, each with ours.
constexpr auto kOtherWords = std::to_array<Alias>({
    // vLLM
    {"max_model_len", "max_seq_len"},
    {"max_num_seqs", "max_batch_size"},
    {"max_num_batched_tokens", "max_num_tokens"},
    {"kv_cache_dtype", "cache_dtype"},
    {"allowed_origins", "cors_origins"},
    {"num_speculative_tokens", "max_draft_len"},
    // TensorRT-LLM
    {"enable_block_reuse", "enable_prefix_caching"},
    {"speculative_model", "draft_model"},
    // llama.cpp
    {"ctx_size", "max_seq_len"},
    {"n_ctx", "max_seq_len"},
    {"n_gpu_layers", "gpu_layers"},
    {"n_threads", "threads"},
    {"model_draft", "draft_model"},
    {"system_prompt", "system"},
    {"regen", "retry"},
    {"color", "probs"},
    // Ollama
    {"num_ctx", "max_seq_len"},
    {"num_predict", "max_tokens"},
    {"run", "chat"},
    // OpenAI and transformers
    {"max_output_tokens", "max_tokens"},
    {"num_beams", "use_beam_search"},
    {"eos_token_id", "end_id"},
});

// Letters put in, left out or replaced, and neighbours swapped.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> older(to.size() + 1), last(older), row(older);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 0; i < from.size(); ++i) {
    older.swap(last);
    last.swap(row);
    row[0] = i + 1;
    for (std::size_t j = 0; j < to.size(); ++j) {
      row[j + 1] = std::min({last[j] + (from[i] != to[j]), last[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j]) {
        row[j + 1] = std::min(row[j + 1], older[j - 1] + 1);
      }
    }
  }
  return row.back();
}

// How well a candidate fits, if it does. Lower is better.
using Rank = std::optional<std::size_t>;

// One slip is near, and so is one in every five letters, up to three.
Rank slips(const std::string& typed, const std::string& known) {
  const std::size_t most = typed.size() < 3 ? 0 : std::clamp<std::size_t>(typed.size() / 5, 1, 3);
  if (typed.size() > known.size() + most || known.size() > typed.size() + most) return {};
  const std::size_t distance = edit_distance(typed, known);
  return distance <= most ? Rank(distance) : std::nullopt;
}

Rank letters_left_off(const std::string& typed, const std::string& known) {
  if (typed.size() < 3 || !known.starts_with(typed)) return std::nullopt;
  return known.size() - typed.size();
}

// A word that we cut short, such as len, may be written out.
Rank letters_added(const std::string& typed, const std::string& known) {
  if (known.size() < 5 || !typed.starts_with(known) || typed.size() > known.size() + 3) return {};
  return typed.size() - known.size();
}

Rank same_letters(const std::string& typed, const std::string& known) {
  return typed == known ? Rank(0) : std::nullopt;
}

Rank other_word(const std::string& typed, const std::string& known) {
  static const auto kWords = [] {
    std::set<std::pair<std::string, std::string>> words;
    for (const std::vector<Alias>& aliases :
         {vllm_aliases(), llama_cpp_aliases(), lmi_aliases(), triton_aliases(),
          std::vector(kOtherWords.begin(), kOtherWords.end())}) {
      for (const Alias& alias : aliases) words.emplace(folded(alias.name), folded(alias.parameter));
    }
    return words;
  }();
  return kWords.contains({typed, known}) ? Rank(0) : std::nullopt;
}

using Rule = Rank (*)(const std::string& typed, const std::string& known);

// The best candidate by the first rule that any of them meets.
std::string_view best_fit(std::string_view name, std::span<const std::string_view> candidates,
                          std::initializer_list<Rule> rules) {
  if (name.size() > kLongestName) return {};
  const std::string typed = folded(name);
  for (const Rule rule : rules) {
    std::string_view best;
    std::size_t best_rank = SIZE_MAX;
    for (const std::string_view candidate : candidates) {
      const std::size_t rank = rule(typed, folded(candidate)).value_or(SIZE_MAX);
      if (rank >= best_rank) continue;
      best_rank = rank;
      best = candidate;
    }
    if (!best.empty()) return best;
  }
  return {};
}

}  // namespace

std::string folded(std::string_view name) {
  std::string letters;
  for (const char letter : name) {
    if (letter == '_' || letter == '-' || letter == ' ' || letter == '\t' || letter == '\n')
      continue;
    letters += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return letters;
}

std::string_view nearest_name(std::string_view name, std::span<const std::string_view> candidates) {
  return best_fit(name, candidates,
                  {same_letters, other_word, letters_left_off, slips, letters_added});
}

std::string_view misspelt_name(std::string_view name, std::span<const std::string_view> known) {
  return best_fit(name, known, {other_word, slips});
}

std::string did_you_mean(std::string_view name, std::span<const std::string_view> known,
                         std::string (*spell)(std::string_view)) {
  const std::string_view nearest = nearest_name(name, known);
  if (nearest.empty()) return "";
  return "; did you mean " + (spell != nullptr ? spell(nearest) : std::string(nearest)) + "?";
}

}  // namespace tokendraw
