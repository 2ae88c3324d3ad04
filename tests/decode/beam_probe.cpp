// Runs beam searches over a table of logits, for tests/python/decode/test_beam_search.py.
//
// Each line of the input is a name and its numbers, and the line "run" starts a search. A text's
// logits are the row of "table" that its hash selects. The output has a line for each hypothesis,
// its score and then its tokens, and an empty line after each search.

#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "tokendraw/beam_search.h"

namespace tokendraw {
namespace {

using Fields = std::map<std::string, std::vector<double>>;

std::vector<TokenId> ids_of(const std::vector<double>& values) {
  return {values.begin(), values.end()};
}

SamplingParams params_of(const Fields& fields) {
  const auto real = [&](const char* name) { return fields.at(name).at(0); };
  const auto integer = [&](const char* name) { return static_cast<std::int64_t>(real(name)); };
  SamplingParams params{.n = integer("width"),
                        .max_tokens = integer("max_tokens"),
                        .min_tokens = integer("min_tokens"),
                        .repetition_penalty = real("repetition_penalty"),
                        .no_repeat_ngram_size = integer("no_repeat_ngram_size"),
                        .use_beam_search = true,
                        .length_penalty = real("length_penalty"),
                        .early_stopping = static_cast<EarlyStopping>(integer("early_stopping"))};
  if (const auto word = ids_of(fields.at("bad_word")); !word.empty())
    params.bad_token_ids.emplace(1, word);
  return params;
}

void run(const Fields& fields) {
  const std::vector<double>& table = fields.at("table");
  const auto vocab_size = static_cast<std::size_t>(fields.at("vocab_size").at(0));
  const std::vector<float> rows(table.begin(), table.end());
  const LogitsView logits{
      .data = rows.data(), .rows = rows.size() / vocab_size, .vocab_size = vocab_size};
  const auto next_row = [&](std::size_t row, TokenId token) {
    return (row * 31 + token + 1) % logits.rows;
  };

  const std::vector<TokenId> prompt = ids_of(fields.at("prompt"));
  const std::vector<TokenId> stop = ids_of(fields.at("stop_pair"));
  BeamHooks hooks;
  if (!stop.empty()) {
    hooks.on_token = [&](const BeamExtension& next) {
      return next.previous && next.previous->token == stop[0] && next.token.token == stop[1];
    };
  }
  BeamSearch search(params_of(fields), prompt, {vocab_size, ids_of(fields.at("eos_ids"))}, nullptr,
                    hooks);
  Sampler sampler;
  std::vector<std::size_t> beam_rows{0};
  for (const TokenId token : prompt) beam_rows[0] = next_row(beam_rows[0], token);
  while (!search.finished()) {
    search.step(sampler, logits, beam_rows);
    const std::vector<std::size_t> parents = std::move(beam_rows);
    beam_rows.clear();
    for (const BeamNode& beam : search.live())
      beam_rows.push_back(next_row(parents[beam.parent], beam.token));
  }
  for (const Hypothesis& hypothesis : search.results()) {
    std::cout << hypothesis.score;
    for (const BeamToken& token : hypothesis.tokens) std::cout << ' ' << token.token;
    std::cout << '\n';
  }
  std::cout << '\n';
}

}  // namespace
}  // namespace tokendraw

int main() {
  std::ios::sync_with_stdio(false);
  std::cout.precision(12);
  tokendraw::Fields fields;
  for (std::string line, name; std::getline(std::cin, line);) {
    std::istringstream words(line);
    words >> name;
    fields[name].clear();
    for (double value = 0; words >> value;) fields[name].push_back(value);
    if (name == "run") tokendraw::run(fields);
  }
}
