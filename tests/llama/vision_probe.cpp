// Runs prompts with images through an engine, and through libmtmd's own helper on an empty cache:
// vision_probe MODEL PROJECTOR. Each line of input is a list of prompts, which run together. A part
// of a prompt is a text, or an image as [width, height, seed]. For each prompt it replies with the
// logits after it and after its first token, from both sides.
#include <mtmd-helper.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "tokendraw/load.h"

namespace {

using nlohmann::json;
using namespace tokendraw;

MediaPrompt to_prompt(const json& parts) {
  MediaPrompt prompt;
  for (const json& part : parts) {
    if (part.is_string()) {
      prompt.parts.emplace_back(part.get<std::string>());
      continue;
    }
    Pixels pixels{part[0], part[1]};
    std::minstd_rand random(part[2]);
    while (pixels.rgb.size() < 3 * pixels.width * pixels.height) {
      pixels.rgb.append(3 * 7, static_cast<char>(random()));
    }
    pixels.rgb.resize(3 * pixels.width * pixels.height);
    prompt.parts.emplace_back(Image::from_pixels(std::move(pixels)));
  }
  return prompt;
}

class Oracle {
 public:
  Oracle(const char* model, const char* projector)
      : model_(llama_model_load_from_file(model, llama_model_default_params()), llama_model_free) {
    mtmd_context_params params = mtmd_context_params_default();
    params.n_threads = 1;
    projector_.reset(mtmd_init_from_file(projector, model_.get(), params));
  }

  std::vector<float> logits(const MediaPrompt& prompt, TokenId next) const {
    llama_context_params params = llama_context_default_params();
    params.n_ctx = 2048;
    params.n_threads = params.n_threads_batch = 1;
    params.type_k = params.type_v = GGML_TYPE_F32;
    params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    const std::unique_ptr<llama_context, decltype(&llama_free)> context(
        llama_init_from_model(model_.get(), params), llama_free);
    const std::unique_ptr<llama_batch_ext, decltype(&llama_batch_ext_free)> batch(
        llama_batch_ext_init(context.get()), llama_batch_ext_free);
    std::vector<float> rows;
    const auto add_row = [&] {
      const float* row = llama_get_logits_ith(context.get(), -1);
      rows.insert(rows.end(), row, row + llama_vocab_n_tokens(llama_model_get_vocab(model_.get())));
    };
    llama_pos position = 0;
    mtmd_helper_eval_chunks(projector_.get(), context.get(), split(prompt).get(), 0, 0, 512, true,
                            &position);
    add_row();
    llama_batch_ext_add_token(batch.get(), 0, next);
    llama_batch_ext_set_pos(batch.get(), 0, &position);
    llama_batch_ext_set_output_logits(batch.get(), 0, true);
    llama_process(context.get(), LLAMA_PROCESS_TYPE_DECODE, batch.get());
    add_row();
    return rows;
  }

 private:
  mtmd::input_chunks_ptr split(const MediaPrompt& prompt) const {
    std::string text;
    mtmd::bitmaps bitmaps;
    for (const auto& part : prompt.parts) {
      const auto* image = std::get_if<Image>(&part);
      text += image ? mtmd_default_marker() : std::get<std::string>(part);
      if (image == nullptr) continue;
      const Pixels pixels = image->decode();
      bitmaps.entries.emplace_back(pixels.width, pixels.height,
                                   reinterpret_cast<const unsigned char*>(pixels.rgb.data()));
    }
    const mtmd_input_text input{text.data(), text.size(), false, true};
    mtmd::input_chunks_ptr chunks(mtmd_input_chunks_init());
    mtmd_tokenize(projector_.get(), chunks.get(), &input, bitmaps.c_ptr().data(),
                  bitmaps.entries.size());
    return chunks;
  }

  std::unique_ptr<llama_model, decltype(&llama_model_free)> model_;
  mtmd::context_ptr projector_;
};

}  // namespace

int main(int /*argc*/, char** argv) {
  EngineSettings settings{.model = argv[1]};
  settings.load = {.threads = 1, .max_seq_len = 1024, .max_batch_tokens = 40, .mmproj = argv[2]};
  settings.engine = {.max_prompt_chunk = 7, .max_reusable_tokens = 100};
  const StartedEngine started = start_engine(settings);
  const Oracle oracle(argv[1], argv[2]);
  const SamplingParams params{.temperature = 1,
                              .seed = 0,
                              .n = 2,
                              .max_tokens = 2,
                              .ignore_eos = true,
                              .add_special_tokens = false,
                              .return_generation_logits = true};
  for (std::string line; std::getline(std::cin, line);) {
    std::vector<std::pair<MediaPrompt, Generation>> runs;
    for (const json& parts : json::parse(line)) {
      const MediaPrompt prompt = to_prompt(parts);
      runs.emplace_back(prompt, started.engine->submit({.prompt = prompt, .params = params}));
    }
    json replies;
    for (auto& [prompt, generation] : runs) {
      const Output output = generation.wait();
      const SequenceOutput& second = output.outputs[1];
      replies.push_back({{"ours", second.generation_logits},
                         {"oracle", oracle.logits(prompt, second.token_ids[0])},
                         {"tokens", output.usage.prompt_tokens},
                         {"cached", output.usage.cached_prompt_tokens}});
    }
    std::cout << replies << '\n';
  }
}
