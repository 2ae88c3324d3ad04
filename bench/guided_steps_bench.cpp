// What guides cost a real model's steps, as ratios of runs that take turns. Prints Markdown.
//
//   guided_steps_bench [ROUNDS] [MODEL] [THREADS]

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "command_line.h"
#include "tokendraw/engine.h"
#include "tokendraw/load.h"

namespace tokendraw::bench {
namespace {

constexpr std::int64_t kTokens = 32;
constexpr std::size_t kStreams = 16;

// No answer can end within kTokens, so every stream takes part in every step.
GuidedDecoding people(std::size_t most) {
  return {GuidedDecoding::Kind::json, fmt::format(R"({{
    "type": "array", "minItems": 9, "maxItems": {},
    "items": {{
      "type": "object",
      "properties": {{
        "name": {{"type": "string", "maxLength": 50}},
        "age": {{"type": "integer"}},
        "role": {{"enum": ["sailor", "baker", "doctor"]}},
        "story": {{"type": "string"}}
      }},
      "required": ["name", "age", "role", "story"],
      "additionalProperties": false
    }}}})",
                                                  100 + most)};
}

Request stream(std::uint64_t seed, std::optional<GuidedDecoding> guide = std::nullopt) {
  return {"Some people:",
          {.temperature = 0.8,
           .top_p = 0.9,
           .seed = seed,
           .max_tokens = kTokens,
           .ignore_eos = true,
           .guided_decoding = std::move(guide)}};
}

// Milliseconds between tokens as clients see them, so with any step that a stream sits out.
double time_per_token(Engine& engine, const std::vector<Request>& requests) {
  std::vector<Generation> generations;
  generations.reserve(requests.size());
  for (const Request& request : requests) generations.push_back(engine.submit(request));
  std::chrono::duration<double, std::milli> total{0};
  for (Generation& generation : generations) {
    const Output output = generation.wait();
    if (output.failure) throw std::runtime_error(output.failure->message);
    total += (output.usage.last_token - output.usage.first_token) / (kTokens - 1);
  }
  return total.count() / static_cast<double>(requests.size());
}

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - below);
}

struct Case {
  std::string name;
  std::function<double()> run;
};

// Each round runs every case, starting with another, and divides by that round's first case.
void compare(const Engine& engine, const std::string& title, const std::vector<Case>& cases,
             std::size_t rounds) {
  std::vector<std::vector<double>> times(cases.size());
  std::vector<std::vector<double>> outside(cases.size());
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t turn = 0; turn < cases.size(); ++turn) {
      const std::size_t index = (round + turn) % cases.size();
      const EngineStats before = engine.stats();
      times[index].push_back(cases[index].run());
      const EngineStats after = engine.stats();
      outside[index].push_back(100 - 100 * (after.forward_seconds - before.forward_seconds) /
                                         (after.step_seconds - before.step_seconds));
    }
  }
  fmt::print(
      "| {} | ms a token | Outside the forward pass | Ratio, median | Quartiles |\n"
      "|---|--:|--:|--:|--:|\n",
      title);
  for (std::size_t index = 0; index < cases.size(); ++index) {
    std::vector<double> ratios(rounds);
    std::ranges::transform(times[index], times[0], ratios.begin(), std::divides());
    fmt::print("| {} | {:.1f} | {:.2f}% | {:.3f} | {:.3f} to {:.3f} |\n", cases[index].name,
               quantile(times[index], 0.5), quantile(outside[index], 0.5), quantile(ratios, 0.5),
               quantile(ratios, 0.25), quantile(ratios, 0.75));
  }
  fmt::print("\n");
}

// Drafts would hide a step's cost behind their gain.
Engine engine_for(const LoadedModel& loaded) {
  return {loaded.model, loaded.tokenizer, {.max_draft_len = 0}};
}

void guided_streams(const LoadedModel& loaded, std::size_t rounds) {
  Engine engine = engine_for(loaded);
  engine.prepare_for_guides();
  const auto streams = [&](const std::function<std::optional<GuidedDecoding>()>& guide) {
    return [&engine, guide] {
      std::vector<Request> requests;
      while (requests.size() < kStreams) requests.push_back(stream(requests.size(), guide()));
      return time_per_token(engine, requests);
    };
  };
  std::size_t schemas = 0;
  const std::vector<Case> cases{
      {"no guide", streams([] { return std::nullopt; })},
      {"one JSON schema", streams([] { return people(0); })},
      {"a new schema for each", streams([&] { return people(++schemas); })}};
  time_per_token(engine, {stream(0, people(0))});
  compare(engine, fmt::format("{} streams", kStreams), cases, rounds);
}

// Keeps a request running, and sends it again whenever it ends or is refused.
class Neighbour {
 public:
  Neighbour(Engine& engine, Request request)
      : thread_([&engine, request = std::move(request)](const std::stop_token& stop) mutable {
          while (!stop.stop_requested()) {
            Generation generation = engine.submit(request);
            const std::stop_callback cancel(stop, [&] { generation.cancel(); });
            generation.wait();
            ++*request.params.seed;
          }
        }) {}

 private:
  std::jthread thread_;
};

void slow_neighbour(const LoadedModel& loaded, std::size_t rounds) {
  Engine engine = engine_for(loaded);
  const auto alone = [&] { return time_per_token(engine, {stream(0)}); };
  const auto beside = [&](std::optional<GuidedDecoding> guide) {
    Request request = stream(1, std::move(guide));
    request.params.max_tokens = 1000;
    return [&, request]() mutable {
      *request.params.seed += 100;  // The masks of a text that came before would be cached.
      const Neighbour neighbour(engine, request);
      return alone();
    };
  };
  // Its masks take tens of milliseconds at first, and ever longer until guide_token_us ends it.
  const GuidedDecoding slowest{GuidedDecoding::Kind::grammar, R"(root ::= s "\u0001"
s ::= [a-z ] s [a-z ] | [a-m] s | [n-z ] s "e" | "")"};
  Request trial = stream(1, slowest);
  trial.params.max_tokens = 2;
  time_per_token(engine, {trial});  // Throws if the grammar is refused.
  compare(engine, "One stream, with a core to spare",
          {{"alone", alone},
           {"beside an unguided stream", beside(std::nullopt)},
           {"beside the slowest grammar", beside(slowest)}},
          rounds);
}

void run(const Arguments& arguments) {
  const std::size_t rounds = std::max(1UL, std::stoul(arguments.at(0, "9")));
  const std::string model = arguments.at(1, "HuggingFaceTB/SmolLM2-135M-Instruct");
  const std::size_t threads =
      std::stoul(arguments.at(2, std::to_string(std::thread::hardware_concurrency())));
  guided_streams(load_model(model, {.threads = threads}), rounds);
  slow_neighbour(load_model(model, {.threads = std::max<std::size_t>(threads, 2) - 1}), rounds);
}

}  // namespace
}  // namespace tokendraw::bench

int main(int argc, char** argv) {
  return tokendraw::bench::run_program(argc, argv, tokendraw::bench::run);
}
