// What the engine adds to a real model's forward pass, and what it saves. Prints Markdown.
//
//   engine_bench [overhead|sharing|drafting|all] [MODEL] [THREADS]

#include <fmt/format.h>

#include <chrono>
#include <stdexcept>
#include <string>
#include <vector>

#include "command_line.h"
#include "tokendraw/engine.h"
#include "tokendraw/load.h"

namespace tokendraw::bench {
namespace {

constexpr const char* kSchema = R"({
  "type": "object",
  "properties": {
    "name": {"type": "string"},
    "age": {"type": "integer"},
    "role": {"enum": ["sailor", "baker", "doctor"]},
    "hobbies": {"type": "array", "items": {"type": "string"}, "minItems": 3},
    "story": {"type": "string"}
  },
  "required": ["name", "age", "role", "hobbies", "story"],
  "additionalProperties": false
})";

constexpr const char* kPassage =
    "The harbour office opens at six, when the first boats come in. The clerk weighs each catch, "
    "writes the figure in a green ledger and hands the skipper a numbered ticket. By nine the "
    "buyers have gone, the floor has been hosed down, and teh gulls have the quay to themselves. "
    "In winter the office closes at noon, unless a storm has kept the fleet out overnight.";

std::string chat(const std::string& question) {
  return "<|im_start|>user\n" + question + "<|im_end|>\n<|im_start|>assistant\n";
}

struct Measured {
  std::vector<Output> outputs;
  EngineStats stats;
  double seconds = 0;
};

// On a fresh engine, so with nothing cached.
Measured measure(const LoadedModel& loaded, const std::vector<Request>& requests,
                 const EngineOptions& options = {}) {
  Engine engine(loaded.model, loaded.tokenizer, options);
  const auto start = std::chrono::steady_clock::now();
  std::vector<Generation> generations;
  generations.reserve(requests.size());
  for (const Request& request : requests) generations.push_back(engine.submit(request));
  Measured measured;
  for (Generation& generation : generations) {
    const Output& output = measured.outputs.emplace_back(generation.wait());
    if (output.failure) throw std::runtime_error(output.failure->message);
  }
  measured.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  measured.stats = engine.stats();
  return measured;
}

// The prompts are three tokens long, so that reading them does not pad the forward time.
void overhead(const LoadedModel& loaded) {
  fmt::print("| 16 streams, top-p 0.9 | Tokens | Step (ms) | Outside the forward pass |\n");
  fmt::print("|---|--:|--:|--:|\n");
  for (const bool guided : {false, true}) {
    std::vector<Request> requests;
    for (std::uint64_t seed = 0; seed < 16; ++seed) {
      SamplingParams params{.temperature = 0.8, .top_p = 0.9, .seed = seed, .max_tokens = 48};
      params.ignore_eos = !guided;
      if (guided) params.guided_decoding = {GuidedDecoding::Kind::json, kSchema};
      requests.push_back({"A person:", params});
    }
    const EngineStats stats = measure(loaded, requests).stats;
    fmt::print("| {} | {} | {:.1f} | {:.2f}% |\n", guided ? "JSON schema" : "plain",
               stats.generated_tokens, 1e3 * stats.step_seconds / stats.steps,
               100 * (1 - stats.forward_seconds / stats.step_seconds));
  }
}

void sharing(const LoadedModel& loaded) {
  std::string text;
  for (int copy = 0; copy < 10; ++copy) text += kPassage;
  fmt::print("| 512-token prompt, 4 new tokens | Prompt tokens read | Seconds |\n|---|--:|--:|\n");
  for (const std::int64_t n : {1, 8}) {
    const SamplingParams params{.temperature = 1,
                                .seed = 1,
                                .n = n,
                                .max_tokens = 4,
                                .ignore_eos = true,
                                .truncate_prompt_tokens = 512};
    const Measured run = measure(loaded, {{text, params}});
    fmt::print("| n = {} | {} | {:.2f} |\n", n, run.stats.prompt_tokens_read, run.seconds);
  }
}

void drafting(const LoadedModel& loaded) {
  const Request request{chat(std::string("Fix the spelling, and repeat the text:\n\n") + kPassage),
                        {.max_tokens = 80}};
  const Measured plain = measure(loaded, {request}, {.max_draft_len = 0});
  const Measured drafted = measure(loaded, {request});
  fmt::print("| Correcting a passage | Tokens | Tokens per pass | Seconds | Same text |\n");
  fmt::print("|---|--:|--:|--:|---|\n");
  for (const Measured* run : {&plain, &drafted}) {
    const bool same = run->outputs[0].outputs == plain.outputs[0].outputs;
    fmt::print("| {} | {} | {:.2f} | {:.2f} | {} |\n",
               run == &plain ? "no drafter" : "n-gram drafter", run->stats.generated_tokens,
               static_cast<double>(run->stats.generated_tokens) / run->stats.steps, run->seconds,
               same ? "yes" : "no");
  }
}

void run(const Arguments& arguments) {
  const std::string part = arguments.at(0, "all");
  if (part != "all" && part != "overhead" && part != "sharing" && part != "drafting") {
    throw std::invalid_argument(
        "usage: engine_bench [overhead|sharing|drafting|all] [MODEL] [THREADS]");
  }
  const LoadedModel loaded = load_model(arguments.at(1, "HuggingFaceTB/SmolLM2-135M-Instruct"),
                                        {.threads = std::stoul(arguments.at(2, "0"))});
  measure(loaded, {{"Warm up", {.max_tokens = 2}}});
  for (const auto& [name, table] :
       {std::pair("overhead", &overhead), {"sharing", &sharing}, {"drafting", &drafting}}) {
    if (part != "all" && part != name) continue;
    table(loaded);
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace tokendraw::bench

int main(int argc, char** argv) {
  return tokendraw::bench::run_program(argc, argv, tokendraw::bench::run);
}
